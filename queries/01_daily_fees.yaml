# Start here: an expensive daily aggregate, paid for once.
#
# The first run (the backfill) reads 30 days. Each later run reads only the
# last few, and merges its rows into the cache by primary key.
name: daily_fees
description: Transactions, paying accounts and fees in dollars, by day.
labels: [chain, finance]

primary_key: day
time_column: day      # the result column that the window applies to
start: 30d            # how far back the backfill reads
lookback: 3d          # a transaction reaches the warehouse at most 3 days late
schedule: 30 0 * * *  # after the nightly load
access: public        # anyone may read the rows, with no token

# One SQL serves for both kinds of run: {{ window "day" }} becomes a range of
# dates. Put it on every large table, so that the engine skips their old partitions.
backfill_sql: |
  WITH activity AS (
    SELECT day, count(*) AS transactions, sum(amount) AS volume
    FROM transactions
    WHERE {{ window "day" }} AND success
    GROUP BY day
  ), paid AS (
    SELECT day, count(*) AS accounts, sum(fees) AS fees
    FROM account_fees
    WHERE {{ window "day" }}
    GROUP BY day
  )
  SELECT activity.day, transactions, accounts,
         CAST(round(volume * usd, 2) AS DECIMAL(18, 2)) AS volume_usd,
         CAST(round(fees * usd, 2) AS DECIMAL(18, 2)) AS fees_usd
  FROM activity
  JOIN paid ON paid.day = activity.day
  JOIN prices ON prices.day = activity.day
  WHERE {{ window "prices.day" }}
