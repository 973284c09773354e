-- Strategies by their success on ordinary traffic: overall, where the context is empty, and for each context value.
SELECT
    agent,
    key AS slot,
    r.context_key AS context_key,
    r.context_value AS context_value,
    r.rank AS rank,
    r.strategy AS strategy,
    r.runs AS runs,
    r.success_rate AS success_rate,
    r.adjusted_success AS adjusted_success,
    r.adjusted_low AS adjusted_low,
    r.adjusted_high AS adjusted_high,
    r.by_task AS by_task,
    r.duration_ms AS duration_ms,
    r.cost_usd AS cost_usd,
    r.on_frontier AS on_frontier
FROM report_rankings
ARRAY JOIN rows AS r
