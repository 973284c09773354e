-- Strategies by their success on ordinary traffic: overall, where the context is empty, and for each context value.
SELECT
    agent,
    key AS slot,
    JSONExtractString(r, 'context_key') AS context_key,
    JSONExtractString(r, 'context_value') AS context_value,
    JSONExtract(r, 'rank', 'Nullable(UInt8)') AS rank,
    JSONExtractString(r, 'strategy') AS strategy,
    JSONExtractUInt(r, 'runs') AS runs,
    JSONExtractFloat(r, 'success_rate') AS success_rate,
    JSONExtract(r, 'adjusted_success', 'Nullable(Float64)') AS adjusted_success,
    JSONExtract(r, 'adjusted_low', 'Nullable(Float64)') AS adjusted_low,
    JSONExtract(r, 'adjusted_high', 'Nullable(Float64)') AS adjusted_high,
    JSONExtract(r, 'by_task', 'Bool') AS by_task,
    JSONExtract(r, 'duration_ms', 'Nullable(Float64)') AS duration_ms,
    JSONExtract(r, 'cost_usd', 'Nullable(Float64)') AS cost_usd
FROM reports
ARRAY JOIN JSONExtractArrayRaw(body, 'rows') AS r
WHERE kind = 'rankings'
