-- Experiments that ordinary traffic says are worth running, each with the command that starts it.
SELECT
    agent,
    r.slot AS slot,
    r.context_key AS context_key,
    r.context_value AS context_value,
    r.strategy AS strategy,
    r.baseline AS baseline,
    r.gain AS gain,
    r.confidence AS confidence,
    r.by_task AS by_task,
    r.summary AS summary,
    r.command AS command
FROM report_traffic AS t
ARRAY JOIN t.opportunities AS r
