-- Experiments that ordinary traffic says are worth running, each with the command that starts it.
SELECT
    agent,
    key AS slot,
    r.context_key AS context_key,
    r.context_value AS context_value,
    r.strategy AS strategy,
    r.baseline AS baseline,
    r.gain AS gain,
    r.confidence AS confidence,
    r.by_task AS by_task,
    r.summary AS summary,
    r.command AS command
FROM reports
ARRAY JOIN JSONExtract(body, 'opportunities', 'Array(Tuple(
    context_key String, context_value String, strategy String, baseline String, gain Float64, confidence Float64,
    by_task Bool, summary String, command String
))') AS r
WHERE kind = 'traffic'
