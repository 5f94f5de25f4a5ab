SELECT day, shop, sum({{ template "net_amount" }}) AS sales
FROM {{ sqlIdent .Vars.orders }}
WHERE status = 'paid' AND {{ window "day" }}
GROUP BY day, shop
