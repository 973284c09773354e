-- The report of each closed cycle. Cycle N lies between the agent's ticks N - 1 and N.
-- Several small tuples, since the time to plan a query grows with a tuple's size for each column that uses it.
WITH
    'Tuple(
        runs UInt64, success_rate Nullable(Float64), error_rate Nullable(Float64), duration_ms Nullable(Float64),
        cost_usd Nullable(Float64), score Nullable(Float64)
    )' AS measures,
    JSONExtract(body, measures) AS own,
    JSONExtract(body, 'baseline', measures) AS baseline,
    JSONExtract(body, 'Tuple(
        started_at Nullable(String), ended_at String,
        trend Nullable(String), drifts Array(String), improvement Nullable(Float64), target_improvement Float64,
        target_days UInt32, days Nullable(Float64), progress Nullable(Float64), on_track Nullable(Bool),
        patterns_analysed UInt32, patterns_detected UInt32, live_experiments Array(String), applied Array(String),
        rolled_back Array(String),
        opportunities Array(Tuple(slot String, strategy String, baseline String, summary String, command String))
    )') AS r
SELECT
    agent,
    toUInt64OrZero(key) AS cycle,
    parseDateTime64BestEffortOrNull(r.started_at, 6, 'UTC') AS started_at,
    parseDateTime64BestEffortOrZero(r.ended_at, 6, 'UTC') AS ended_at,
    own.runs AS runs,
    own.success_rate AS success_rate,
    own.error_rate AS error_rate,
    own.duration_ms AS duration_ms,
    own.cost_usd AS cost_usd,
    own.score AS score,
    baseline.runs AS baseline_runs,
    baseline.success_rate AS baseline_success_rate,
    baseline.error_rate AS baseline_error_rate,
    baseline.duration_ms AS baseline_duration_ms,
    baseline.cost_usd AS baseline_cost_usd,
    baseline.score AS baseline_score,
    r.trend AS trend,
    r.drifts AS drifts,
    r.improvement AS improvement,
    r.target_improvement AS target_improvement,
    r.target_days AS target_days,
    r.days AS days,
    r.progress AS progress,
    r.on_track AS on_track,
    r.patterns_analysed AS patterns_analysed,
    r.patterns_detected AS patterns_detected,
    r.live_experiments AS live_experiments,
    r.applied AS applied,
    r.rolled_back AS rolled_back,
    r.opportunities AS opportunities
FROM reports
WHERE kind = 'cycle'
