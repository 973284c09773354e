-- Each agent's measures over all its runs, its latest ones and its baseline, and where its cycles stand.
-- Several small tuples, since the time to plan a query grows with a tuple's size for each column that uses it.
WITH
    'Tuple(
        runs UInt64, success_rate Nullable(Float64), error_rate Nullable(Float64), duration_ms Nullable(Float64),
        cost_usd Nullable(Float64), score Nullable(Float64)
    )' AS measures,
    JSONExtract(body, measures) AS own,
    JSONExtract(body, 'recent', measures) AS recent,
    JSONExtract(body, 'baseline', measures) AS baseline,
    JSONExtract(body, 'Tuple(
        improvement Nullable(Float64), trend Nullable(String), cycles_completed UInt64, cycles_failed UInt64,
        last_cycle_at Nullable(String), cycle_seconds UInt32, retries UInt8,
        last_failure Tuple(at Nullable(String), cause Nullable(String), cycle UInt64)
    )') AS r
SELECT
    agent,
    own.runs AS runs,
    own.success_rate AS success_rate,
    own.error_rate AS error_rate,
    own.duration_ms AS duration_ms,
    own.cost_usd AS cost_usd,
    own.score AS score,
    recent.runs AS recent_runs,
    recent.success_rate AS recent_success_rate,
    recent.error_rate AS recent_error_rate,
    recent.duration_ms AS recent_duration_ms,
    recent.cost_usd AS recent_cost_usd,
    recent.score AS recent_score,
    baseline.runs AS baseline_runs,
    baseline.success_rate AS baseline_success_rate,
    baseline.error_rate AS baseline_error_rate,
    baseline.duration_ms AS baseline_duration_ms,
    baseline.cost_usd AS baseline_cost_usd,
    baseline.score AS baseline_score,
    r.improvement AS improvement,
    r.trend AS trend,
    r.cycles_completed AS cycles_completed,
    r.cycles_failed AS cycles_failed,
    r.cycle_seconds AS cycle_seconds,
    r.retries AS retries,
    parseDateTime64BestEffortOrNull(r.last_cycle_at, 6, 'UTC') AS last_cycle_at,
    addSeconds(last_cycle_at, cycle_seconds) AS next_cycle_at,
    parseDateTime64BestEffortOrNull(r.last_failure.at, 6, 'UTC') AS last_failure_at,
    r.last_failure.cause AS last_failure,
    toBool(r.last_failure.cycle > cycles_completed) AS cycle_is_failing
FROM reports
WHERE kind = 'agent'
