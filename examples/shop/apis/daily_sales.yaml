description: Net sales of each shop, by day
primary_key: [day, shop]
time_column: day
lookback: 3d
policy: replace_window
schedule: "30 6 * * *"
vars:
  orders: dev_orders # production sets this with --var orders=prod_orders
backfill_sql_file: sql/daily_sales.sql
