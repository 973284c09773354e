-- What `experiment_arms` and `experiment_history` share: a row for each strategy in each report of an experiment.
SELECT
    kind,
    body,
    arm,
    agent,
    JSONExtractString(body, 'experiment') AS experiment,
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
    JSONExtract(arm, 'confidence', 'Nullable(Float64)') AS confidence
FROM reports
ARRAY JOIN JSONExtractArrayRaw(body, 'arms') AS arm
WHERE kind IN ('experiment', 'experiment_history')
