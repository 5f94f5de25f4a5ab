-- Asks for a path with a part drawn uniformly from a file. Each of the file's
-- records has the same width: a byte of length, the part, and padding.
local parts, width, count, before, after

function init(args)
  local file = assert(io.open(args[1], "rb"))
  parts, width = file:read("*a"), tonumber(args[2])
  file:close()
  count = #parts / width
  before, after = wrk.format("GET", args[3]):match("^(.-){}(.*)$")
  math.randomseed(tonumber(args[4]))
  local pause = tonumber(args[5])
  if pause > 0 then
    delay = function() return pause end
  end
end

function request()
  local at = math.random(0, count - 1) * width + 1
  return before .. parts:sub(at + 1, at + parts:byte(at)) .. after
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("result %d %d %d %d\n", summary.requests, summary.duration,
    e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99)))
end
