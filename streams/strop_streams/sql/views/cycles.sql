-- The report of each closed cycle. Cycle N lies between the agent's ticks N - 1 and N.
WITH
    JSONExtract(body, 'Map(String, Nullable(Float64))') AS own,
    JSONExtract(body, 'baseline', 'Map(String, Nullable(Float64))') AS baseline
SELECT
    agent,
    toUInt64OrZero(key) AS cycle,
    parseDateTime64BestEffortOrNull(JSONExtractString(body, 'started_at'), 6, 'UTC') AS started_at,
    parseDateTime64BestEffortOrZero(JSONExtractString(body, 'ended_at'), 6, 'UTC') AS ended_at,
    JSONExtractUInt(body, 'runs') AS runs,
    own['success_rate'] AS success_rate,
    own['error_rate'] AS error_rate,
    own['duration_ms'] AS duration_ms,
    own['cost_usd'] AS cost_usd,
    own['score'] AS score,
    toUInt64(ifNull(baseline['runs'], 0)) AS baseline_runs,
    baseline['success_rate'] AS baseline_success_rate,
    baseline['error_rate'] AS baseline_error_rate,
    baseline['duration_ms'] AS baseline_duration_ms,
    baseline['cost_usd'] AS baseline_cost_usd,
    baseline['score'] AS baseline_score,
    JSONExtract(body, 'trend', 'Nullable(String)') AS trend,
    JSONExtract(body, 'drifts', 'Array(String)') AS drifts,
    own['improvement'] AS improvement,
    JSONExtractFloat(body, 'target_improvement') AS target_improvement,
    JSONExtract(body, 'target_days', 'UInt32') AS target_days,
    own['days'] AS days,
    own['progress'] AS progress,
    JSONExtract(body, 'on_track', 'Nullable(Bool)') AS on_track,
    JSONExtract(body, 'patterns_analysed', 'UInt32') AS patterns_analysed,
    JSONExtract(body, 'patterns_detected', 'UInt32') AS patterns_detected,
    JSONExtract(body, 'live_experiments', 'Array(String)') AS live_experiments,
    JSONExtract(body, 'applied', 'Array(String)') AS applied,
    JSONExtract(body, 'rolled_back', 'Array(String)') AS rolled_back,
    JSONExtract(
        body, 'opportunities', 'Array(Tuple(slot String, strategy String, baseline String, summary String, command String))'
    ) AS opportunities
FROM reports
WHERE kind = 'cycle'
