-- Each agent's failures with no error text, which belong to no pattern.
SELECT
    agent,
    without_text.runs AS count,
    if(without_text.cost_usd.n > 0, greatest(0, without_text.cost_usd.total), NULL) AS cost_usd,
    if(without_text.duration_ms.n > 0, greatest(0, without_text.duration_ms.total), NULL) AS duration_ms,
    if(without_text.tokens.n > 0, toInt64(without_text.tokens.total), NULL) AS tokens
FROM report_pattern_totals
WHERE without_text.runs > 0
