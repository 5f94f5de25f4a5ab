kind: endpoint
description: The shops that have sold the most
params:
  top: {type: integer, default: 3, min: 1, max: 100}
sql_file: sql/top_shops.sql
