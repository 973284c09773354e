-- Each strategy of each experiment. The intervals hold however often they are looked at.
SELECT
    agent,
    key AS experiment,
    JSONExtractString(arm, 'strategy') AS strategy,
    JSONExtractString(arm, 'status') AS status,
    JSONExtractFloat(arm, 'weight') AS weight,
    JSONExtractUInt(arm, 'runs') AS runs,
    JSONExtract(arm, 'success_rate', 'Nullable(Float64)') AS success_rate,
    JSONExtractFloat(arm, 'success_low') AS success_low,
    JSONExtractFloat(arm, 'success_high') AS success_high,
    JSONExtract(arm, 'gain', 'Nullable(Float64)') AS gain,
    JSONExtract(arm, 'gain_low', 'Nullable(Float64)') AS gain_low,
    JSONExtract(arm, 'gain_high', 'Nullable(Float64)') AS gain_high,
    JSONExtract(arm, 'confidence', 'Nullable(Float64)') AS confidence,
    JSONExtractUInt(arm, 'sample') AS sample,
    JSONExtract(arm, 'runs_needed', 'Nullable(UInt64)') AS runs_needed,
    JSONExtract(arm, 'duration_ms', 'Nullable(Float64)') AS duration_ms,
    JSONExtract(arm, 'cost_usd', 'Nullable(Float64)') AS cost_usd,
    JSONExtract(arm, 'tokens', 'Nullable(Float64)') AS tokens,
    JSONExtractRaw(arm, 'config') AS config
FROM reports
ARRAY JOIN JSONExtractArrayRaw(body, 'arms') AS arm
WHERE kind = 'experiment'
