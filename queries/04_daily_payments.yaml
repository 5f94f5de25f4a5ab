# A lookback that is too short, on purpose.
#
# Card payments arrive overnight, so 2 days looks ample. But bank transfers come
# in a weekly statement, and no refresh looks back far enough to see them all:
#
#   tideline verify daily_payments         finds the drift
#   tideline repair daily_payments         mends it
#   tideline tune daily_payments --apply   sets the lookback that prevents it
name: daily_payments
description: Payments by day and method. Its lookback is too short for the weekly bank transfers.
labels: [crm, finance]

primary_key: [day, method]
time_column: day
start: 60d
lookback: 2d
schedule: 45 0 * * *

# Plain SQL, with no template: Tideline wraps it in a filter on time_column.
backfill_sql: |
  SELECT day, method, count(*) AS payments, sum(amount_usd) AS amount_usd
  FROM payments
  GROUP BY day, method
