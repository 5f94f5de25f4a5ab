# A running balance, part one: each day's change.
#
# A running total cannot be refreshed by window, since it would start from zero
# in each. So keep the changes, which can, and let running_balance add them up.
name: daily_changes
description: What the treasury (account 0) gained or lost on each day.
labels: [chain]

primary_key: day
time_column: day
lookback: 3d
schedule: 55 0 * * *

# The two SQLs can also be written out. This one reads all history, once.
backfill_sql: |
  SELECT day, sum(if(receiver = 0, amount, 0) - if(sender = 0, amount, 0)) AS change
  FROM transactions
  WHERE success AND (sender = 0 OR receiver = 0)
  GROUP BY day

# This one returns the same columns, for the window alone.
incremental_sql: |
  SELECT day, sum(if(receiver = 0, amount, 0) - if(sender = 0, amount, 0)) AS change
  FROM transactions
  WHERE success AND (sender = 0 OR receiver = 0) AND {{ window "day" }}
  GROUP BY day
