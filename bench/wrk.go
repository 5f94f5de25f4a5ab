package main

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

//go:embed load.lua
var loadScript []byte

const connections = 32

// choices are what a load draws from, in the form that load.lua reads.
type choices struct {
	dir   string
	width int
}

func (b *bench) choices(parts []string) choices {
	c := choices{dir: b.folder()}
	for _, part := range parts {
		c.width = max(c.width, 1+len(part))
	}
	records := make([]byte, c.width*len(parts))
	for i, part := range parts {
		records[i*c.width] = byte(copy(records[i*c.width+1:], part))
	}
	check(os.WriteFile(filepath.Join(c.dir, "parts"), records, 0o600))
	check(os.WriteFile(filepath.Join(c.dir, "load.lua"), loadScript, 0o600))
	return c
}

// A load asks one server for a path, whose {} is drawn anew for each request.
type load struct {
	address, token string
	path           string
	from           choices
}

// wrk runs a load, with a pause before each request of a connection. Any error or refusal fails it.
func (b *bench) wrk(l load, lasting time.Duration, connections int, pause time.Duration) (rate, p99 float64) {
	out := b.output("wrk", "-t1", fmt.Sprint("-c", connections), fmt.Sprint("-d", lasting.Seconds()), "--timeout", "20",
		"-H", "Authorization: Bearer "+l.token, "-s", filepath.Join(l.from.dir, "load.lua"), "http://"+l.address, "--",
		filepath.Join(l.from.dir, "parts"), fmt.Sprint(l.from.width), l.path, fmt.Sprint(rand.Int32()), fmt.Sprint(pause.Milliseconds()))
	_, result, _ := strings.Cut(out, "\nresult ")
	var requests, micros, failed float64
	if _, err := fmt.Sscan(result, &requests, &micros, &failed, &p99); err != nil || failed > 0 || requests == 0 {
		failf("the load on %s failed:\n%s", l.path, out)
	}
	return requests / micros * 1e6, p99 / 1e6
}

// peak is a side of a comparison: the requests a second at which the server takes a load.
func (b *bench) peak(l load) func() float64 {
	return func() float64 {
		rate, _ := b.wrk(l, b.load, connections, 0)
		return rate
	}
}
