-- One row for each task and strategy that has been flaky, suspect or broken. The fold writes a row only when its
-- verdict changes, so whatever moves with every run is worked out here, from the last 100 runs. Runs are picked and
-- grouped by hashes, which takes a third of the time that names and arrays take.
SELECT
    t.agent AS agent,
    t.task AS task,
    nullIf(t.strategy, '') AS strategy,
    t.other_slots AS other_slots,
    t.verdict AS verdict,
    t.confidence AS confidence,
    if(t.verdict IN ('flaky', 'suspect'), t.kind, NULL) AS kind,
    multiIf(
        t.verdict = 'stable', 'none',
        t.verdict = 'broken' OR failure_rate >= 0.3, 'critical',
        failure_rate >= 0.15, 'high',
        failure_rate >= 0.05, 'medium',
        'low'
    ) AS severity,
    arrayCount(run -> run % 2 = 0, r.latest) / greatest(1, length(r.latest)) AS failure_rate,
    (countSubstrings(strip, 'PF') + countSubstrings(strip, 'FP')) / greatest(1, length(strip) - 1) AS flip_rate,
    arrayStringConcat(arrayMap(run -> if(run % 2 = 0, 'F', 'P'), reverse(r.latest))) AS strip,
    r.run_count AS runs,
    r.failures AS failures,
    r.last_seen AS last_seen,
    toBool((t.agent, t.task) IN (SELECT agent, key FROM reports WHERE kind = 'quarantine')) AS quarantined
FROM (
    SELECT
        agent,
        JSONExtractString(body, 'task') AS task,
        JSONExtractString(body, 'strategy') AS strategy,
        JSONExtract(body, 'other_slots', 'Array(String)') AS other_slots,
        JSONExtractString(body, 'verdict') AS verdict,
        JSONExtractFloat(body, 'confidence') AS confidence,
        JSONExtractString(body, 'kind') AS kind
    FROM reports
    WHERE reports.kind = 'flaky_task'
) AS t
LEFT JOIN (
    SELECT
        agent,
        assumeNotNull(runs.task) AS task,
        cityHash64(
            xxh3(ifNull(strategy, '')), arraySort(arrayMap(other -> concat(other.slot, '=', other.strategy), other_slots))
        ) AS setup,
        -- Newest first, and odd for a pass.
        groupArraySorted(100)(-toInt64(place * 2 + success)) AS latest,
        count() AS run_count,
        countIf(NOT success) AS failures,
        max(time) AS last_seen
    FROM runs
    WHERE runs.task IS NOT NULL AND bitXor(cityHash64(agent), xxh3(assumeNotNull(runs.task))) IN (
        SELECT bitXor(cityHash64(agent), xxh3(JSONExtractString(body, 'task'))) FROM reports WHERE kind = 'flaky_task'
    )
    GROUP BY agent, task, setup
) AS r ON r.agent = t.agent AND r.task = t.task AND r.setup = cityHash64(xxh3(t.strategy), t.other_slots)
