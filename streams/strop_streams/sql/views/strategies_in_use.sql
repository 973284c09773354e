-- The strategies of each slot's latest 1,000 ordinary runs, the most used first.
SELECT agent, key AS slot, JSONExtract(body, 'in_use', 'Array(String)') AS in_use
FROM reports
WHERE kind = 'traffic'
