-- One row for each test, strategy and job that has failed. The fold writes a row only when its verdict changes, so
-- whatever moves with every run is worked out here, from the last 100 runs. Runs are picked and grouped by hashes,
-- which takes a third of the time that names and arrays take.
SELECT
    t.agent AS agent,
    t.task AS task,
    t.strategy AS strategy,
    t.other_slots AS other_slots,
    nullIf(t.job, '') AS job,
    t.verdict AS verdict,
    t.confidence AS confidence,
    if(t.verdict IN ('flaky', 'suspect'), t.failure_kind, NULL) AS kind,
    multiIf(
        t.verdict = 'stable', 'none',
        t.verdict = 'broken' OR failure_rate >= 0.3, 'critical',
        -- Retention has removed its runs.
        failure_rate IS NULL, 'unknown',
        failure_rate >= 0.15, 'high',
        failure_rate >= 0.05, 'medium',
        'low'
    ) AS severity,
    arrayCount(run -> run % 2 = 0, r.latest) / nullIf(length(r.latest), 0) AS failure_rate,
    if(strip = '', NULL, countSubstrings(strip, 'PF') + countSubstrings(strip, 'FP')) / greatest(1, length(strip) - 1)
        AS flip_rate,
    arrayStringConcat(arrayMap(run -> if(run % 2 = 0, 'F', 'P'), reverse(r.latest))) AS strip,
    r.run_count AS runs,
    r.failures AS failures,
    r.last_seen AS last_seen,
    toBool((t.agent, t.task) IN (SELECT agent, key FROM report_quarantine)) AS quarantined
FROM report_flaky_task AS t
LEFT JOIN (
    SELECT
        agent,
        task,
        cityHash64(xxh3(ifNull(strategy, '')), other_slots, job) AS setup,
        -- Newest first, and odd for a pass.
        groupArraySortedArray(100)(outcomes) AS latest,
        sum(runs) AS run_count,
        toUInt64(sum(runs - passes)) AS failures,
        toNullable(max(last_time)) AS last_seen
    FROM task_totals
    WHERE agent IN (SELECT agent FROM report_flaky_task) AND is_test
        AND bitXor(cityHash64(agent), xxh3(task)) IN (SELECT bitXor(cityHash64(agent), xxh3(task)) FROM report_flaky_task)
    GROUP BY agent, task, setup
) AS r ON r.agent = t.agent AND r.task = t.task AND r.setup = cityHash64(xxh3(ifNull(t.strategy, '')), t.other_slots, t.job)
