SELECT shop, total
FROM {{ ref "shop_totals" }}
ORDER BY total DESC
LIMIT {{ param "top" }}
