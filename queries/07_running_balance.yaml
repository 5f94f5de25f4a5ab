# A running balance, part two: an API built on another.
#
# ref reads the cached rows of daily_changes, so this costs the warehouse
# nothing. It needs no schedule: it is recomputed whenever its parent changes,
# and the two are published together.
name: running_balance
description: The treasury's balance at the end of each day.
labels: [chain]

primary_key: day

backfill_sql: |
  SELECT day, change, sum(change) OVER (ORDER BY day) AS balance
  FROM {{ ref "daily_changes" }}
