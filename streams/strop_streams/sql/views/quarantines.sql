-- The tests in quarantine now. Earlier ones are in `decisions`, as task_quarantined and task_released.
SELECT
    q.agent AS agent,
    q.key AS task,
    q.cause AS cause,
    q.pattern_id AS pattern_id,
    mapKeys(q.runs) AS run_ids,
    d.decision_id AS decision_id,
    d.time AS since,
    toDateTime64(q.expires, 3, 'UTC') AS expires,
    toBool((q.agent, q.key) IN (SELECT agent, task FROM report_flaky_task WHERE verdict = 'broken')) AS broken,
    q.excuses AS excuses
FROM report_quarantine AS q
LEFT ANY JOIN (
    SELECT agent, subject, argMax(decision_id, seq) AS decision_id, argMax(time, seq) AS time
    FROM decisions WHERE kind = 'task_quarantined' GROUP BY agent, subject
) AS d ON d.agent = q.agent AND d.subject = q.key
