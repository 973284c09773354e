-- The best strategy for each context value, and overall. Of the rows that match a run, the lowest priority applies.
WITH JSONExtract(body, 'advice', 'choices', 'Array(Tuple(
    context_key String, context_value String, strategy String, baseline String, gain Float64, confidence Float64
))') AS choices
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
FROM reports
ARRAY JOIN choices AS r, arrayEnumerate(choices) AS priority
WHERE kind = 'traffic'
