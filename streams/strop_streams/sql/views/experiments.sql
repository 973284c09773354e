-- Every experiment, live or ended. `confidence`, `checks` and `blockers` are about `leader`, its best challenger.
SELECT
    e.agent AS agent,
    e.key AS experiment,
    JSONExtractString(e.body, 'slot') AS slot,
    JSONExtractString(e.body, 'status') AS status,
    JSONExtract(e.body, 'result', 'Nullable(String)') AS result,
    JSONExtractString(e.body, 'summary') AS summary,
    JSONExtractString(e.body, 'baseline') AS baseline,
    JSONExtract(e.body, 'strategies', 'Array(String)') AS strategies,
    JSONExtractString(e.body, 'leader') AS leader,
    JSONExtractFloat(e.body, 'confidence') AS confidence,
    JSONExtract(e.body, 'cheaper', 'Nullable(String)') AS cheaper,
    JSONExtractUInt(e.body, 'runs') AS runs,
    JSONExtractUInt(e.body, 'sample') AS sample,
    JSONExtract(e.body, 'runs_needed', 'Nullable(UInt64)') AS runs_needed,
    JSONExtract(e.body, 'hold', 'Nullable(String)') AS hold,
    JSONExtract(e.body, 'blockers', 'Array(String)') AS blockers,
    JSONExtractRaw(e.body, 'checks') AS checks,
    JSONExtractString(e.body, 'allocation') AS allocation,
    JSONExtract(e.body, 'sticky', 'Bool') AS sticky,
    JSONExtractString(e.body, 'outcome') AS outcome,
    JSONExtractUInt(e.body, 'min_sample') AS min_sample,
    JSONExtract(e.body, 'max_sample', 'Nullable(UInt64)') AS max_sample,
    JSONExtractUInt(e.body, 'settle_runs') AS settle_runs,
    JSONExtractUInt(e.body, 'settling') AS settling,
    JSONExtractUInt(e.body, 'unscored') AS unscored,
    JSONExtractUInt(e.body, 'unusable_runs') AS unusable_runs,
    JSONExtractUInt(e.body, 'ci_runs') AS ci_runs,
    span.first_seq AS seq,
    span.started AS started_at,
    span.ended AS ended_at
FROM reports AS e
LEFT ANY JOIN (
    SELECT
        agent,
        subject,
        maxIf(seq, kind = 'experiment_started') AS first_seq,
        maxIfOrNull(time, kind = 'experiment_started') AS started,
        maxIfOrNull(time, kind = 'experiment_ended') AS ended
    FROM decisions WHERE kind IN ('experiment_started', 'experiment_ended') GROUP BY agent, subject
) AS span ON span.agent = e.agent AND span.subject = e.key
WHERE e.kind = 'experiment'
