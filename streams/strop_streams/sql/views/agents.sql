-- Each agent's measures over all its runs, its latest ones and its baseline, and where its cycles stand.
WITH JSONExtract(body, 'Tuple(
    runs UInt64, success_rate Nullable(Float64), error_rate Nullable(Float64), duration_ms Nullable(Float64),
    cost_usd Nullable(Float64), score Nullable(Float64),
    recent Tuple(
        runs UInt64, success_rate Nullable(Float64), error_rate Nullable(Float64), duration_ms Nullable(Float64),
        cost_usd Nullable(Float64), score Nullable(Float64)
    ),
    baseline Tuple(
        runs UInt64, success_rate Nullable(Float64), error_rate Nullable(Float64), duration_ms Nullable(Float64),
        cost_usd Nullable(Float64), score Nullable(Float64)
    ),
    improvement Nullable(Float64), trend Nullable(String), cycles_completed UInt64, cycles_failed UInt64,
    last_cycle_at Nullable(String), cycle_seconds UInt32, retries UInt8,
    last_failure Tuple(at Nullable(String), cause Nullable(String), cycle UInt64)
)') AS r
SELECT
    agent,
    r.runs AS runs,
    r.success_rate AS success_rate,
    r.error_rate AS error_rate,
    r.duration_ms AS duration_ms,
    r.cost_usd AS cost_usd,
    r.score AS score,
    r.recent.runs AS recent_runs,
    r.recent.success_rate AS recent_success_rate,
    r.recent.error_rate AS recent_error_rate,
    r.recent.duration_ms AS recent_duration_ms,
    r.recent.cost_usd AS recent_cost_usd,
    r.recent.score AS recent_score,
    r.baseline.runs AS baseline_runs,
    r.baseline.success_rate AS baseline_success_rate,
    r.baseline.error_rate AS baseline_error_rate,
    r.baseline.duration_ms AS baseline_duration_ms,
    r.baseline.cost_usd AS baseline_cost_usd,
    r.baseline.score AS baseline_score,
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
