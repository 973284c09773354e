-- The best strategy for each context value, and overall. Of the rows that match a run, the lowest priority applies.
SELECT
    agent,
    key AS slot,
    priority,
    r.context_key AS context_key,
    r.context_value AS context_value,
    r.strategy AS strategy,
    r.baseline AS baseline,
    r.gain AS gain,
    r.confidence AS confidence
FROM report_traffic
ARRAY JOIN choices AS r, arrayEnumerate(choices) AS priority
