-- Each agent's measures over all its runs, its latest ones and its baseline, and where its cycles stand.
-- Maps rather than tuples, since the time to plan a query grows with a tuple's size for each column that uses it.
WITH
    JSONExtract(body, 'Map(String, Nullable(Float64))') AS own,
    JSONExtract(body, 'recent', 'Map(String, Nullable(Float64))') AS recent,
    JSONExtract(body, 'baseline', 'Map(String, Nullable(Float64))') AS baseline
SELECT
    agent,
    JSONExtractUInt(body, 'runs') AS runs,
    own['success_rate'] AS success_rate,
    own['error_rate'] AS error_rate,
    own['duration_ms'] AS duration_ms,
    own['cost_usd'] AS cost_usd,
    own['score'] AS score,
    toUInt64(ifNull(recent['runs'], 0)) AS recent_runs,
    recent['success_rate'] AS recent_success_rate,
    recent['error_rate'] AS recent_error_rate,
    recent['duration_ms'] AS recent_duration_ms,
    recent['cost_usd'] AS recent_cost_usd,
    recent['score'] AS recent_score,
    toUInt64(ifNull(baseline['runs'], 0)) AS baseline_runs,
    baseline['success_rate'] AS baseline_success_rate,
    baseline['error_rate'] AS baseline_error_rate,
    baseline['duration_ms'] AS baseline_duration_ms,
    baseline['cost_usd'] AS baseline_cost_usd,
    baseline['score'] AS baseline_score,
    own['improvement'] AS improvement,
    JSONExtract(body, 'trend', 'Nullable(String)') AS trend,
    JSONExtractUInt(body, 'cycles_completed') AS cycles_completed,
    JSONExtractUInt(body, 'cycles_failed') AS cycles_failed,
    JSONExtract(body, 'cycle_seconds', 'UInt32') AS cycle_seconds,
    JSONExtract(body, 'retries', 'UInt8') AS retries,
    parseDateTime64BestEffortOrNull(JSONExtractString(body, 'last_cycle_at'), 6, 'UTC') AS last_cycle_at,
    addSeconds(last_cycle_at, cycle_seconds) AS next_cycle_at,
    parseDateTime64BestEffortOrNull(JSONExtractString(body, 'last_failure', 'at'), 6, 'UTC') AS last_failure_at,
    JSONExtract(body, 'last_failure', 'cause', 'Nullable(String)') AS last_failure,
    toBool(JSONExtractUInt(body, 'last_failure', 'cycle') > cycles_completed) AS cycle_is_failing
FROM reports
WHERE kind = 'agent'
