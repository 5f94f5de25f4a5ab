SELECT shop, sum(sales) AS total
FROM {{ ref "daily_sales" }}
GROUP BY shop
