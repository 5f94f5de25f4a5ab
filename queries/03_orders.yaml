# Rows that are deleted at the source.
#
# A cancelled order vanishes from the warehouse, and the default policy, merge,
# would keep it for ever. replace_window also deletes each cached row of the
# window that the source no longer returns.
name: orders
description: Orders with their current status. Cancelled ones are deleted.
labels: [crm]

primary_key: order_id
time_column: day
start: 60d
lookback: 7d          # an order is delivered or cancelled within a week
policy: replace_window
schedule: 40 0 * * *
indexes:
  - [status]
  - [account_id]

backfill_sql: |
  SELECT order_id, day, ordered_at, account_id, status, amount_usd
  FROM orders
  WHERE {{ window "day" }}
