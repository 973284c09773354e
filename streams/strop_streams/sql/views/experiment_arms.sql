-- Each strategy of each experiment. The intervals hold however often they are looked at.
SELECT
    * EXCEPT (kind, body, arm),
    JSONExtractUInt(arm, 'sample') AS sample,
    JSONExtract(arm, 'runs_needed', 'Nullable(UInt64)') AS runs_needed,
    JSONExtract(arm, 'duration_ms', 'Nullable(Float64)') AS duration_ms,
    JSONExtract(arm, 'cost_usd', 'Nullable(Float64)') AS cost_usd,
    JSONExtract(arm, 'tokens', 'Nullable(Float64)') AS tokens,
    JSONExtractRaw(arm, 'config') AS config
FROM arm_reports
WHERE kind = 'experiment'
