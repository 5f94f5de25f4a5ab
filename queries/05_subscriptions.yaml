# Snapshots: a history of something that the source overwrites.
#
# The warehouse knows only each account's present plan. This API reads the
# totals whole each night, which saves nothing, and keeps each day's result:
#
#   /v1/apis/subscriptions/rows                the latest
#   /v1/apis/subscriptions/rows?snapshot=all   every day's, with a _snapshot column
name: subscriptions
description: Accounts, seats and monthly revenue by plan, with a snapshot of each day.
labels: [crm, finance]

primary_key: plan
policy: full
snapshots: {every: day, keep: 30}
schedule: 50 0 * * *

backfill_sql: |
  SELECT plan, count(*) AS accounts, CAST(sum(seats) AS BIGINT) AS seats,
         sum(monthly_usd) AS monthly_usd
  FROM accounts
  GROUP BY plan
