# Change detection, for rows that are edited long after they were made.
#
# An account changes when its trial ends and again when it renews, a year on.
# Rather than fetch 13 months every night, a probe asks which months have
# changed, and only those are fetched. A probe pays best on a wide table in large
# files, of which the engine then reads just a column or two.
name: accounts
description: CRM accounts of the last five years, refreshed by month where a probe sees a change.
labels: [crm]

primary_key: account_id
time_column: created_on
grain: month
start: 5y
retention: 5y         # older months leave the cache
lookback: 1mo
probe_lookback: 13mo  # how far back the probe looks
schedule: 35 0 * * *
sensitivity: confidential
indexes:              # to filter and sort quickly: ?country=eq.DE&plan=eq.team
  - [country, plan]

backfill_sql: |
  SELECT account_id, created_on, name, country, plan, seats, monthly_usd, modified_at
  FROM accounts
  WHERE {{ window "created_month" }}

# One row for each month: the month, then values that move when its rows do.
# The latest change shows an edit, and the count shows a delete.
probe_sql: |
  SELECT created_month, max(modified_at) AS modified, count(*) AS accounts
  FROM accounts
  WHERE {{ window "created_month" }}
  GROUP BY created_month
