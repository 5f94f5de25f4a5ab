description: Net sales of each shop, over all time
primary_key: shop
backfill_sql_file: sql/shop_totals.sql
