-- What each slot of each agent serves. While `experiment` is set, runs draw by `weights` instead of using `strategy`.
SELECT
    s.agent AS agent,
    s.key AS slot,
    JSONExtractString(s.body, 'strategy') AS strategy,
    JSONExtractRaw(s.body, 'config') AS config,
    JSONExtract(s.body, 'experiment', 'Nullable(String)') AS experiment,
    JSONExtract(s.body, 'weights', 'Map(String, Float64)') AS weights,
    JSONExtract(s.body, 'previous', 'Nullable(String)') AS previous,
    JSONExtract(s.body, 'applied_by', 'Nullable(String)') AS applied_by,
    d.applied AS applied_at,
    JSONExtract(s.body, 'automatic', 'Nullable(Bool)') AS automatic,
    JSONExtract(s.body, 'cycle', 'Nullable(UInt64)') AS cycle,
    JSONExtract(s.body, 'guard_runs', 'Nullable(UInt64)') AS guard_runs,
    JSONExtract(s.body, 'guard_level', 'Nullable(Float64)') AS guard_level
FROM reports AS s
LEFT ANY JOIN (
    SELECT agent, decision_id, toNullable(time) AS applied FROM decisions WHERE kind = 'strategy_applied'
) AS d ON d.agent = s.agent AND d.decision_id = JSONExtractString(s.body, 'applied_by')
WHERE s.kind = 'strategy'
