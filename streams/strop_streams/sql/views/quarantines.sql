-- The tasks in quarantine now. Earlier ones are in `decisions`, as task_quarantined and task_released.
SELECT
    q.agent AS agent,
    q.key AS task,
    JSONExtractString(q.body, 'cause') AS cause,
    JSONExtract(q.body, 'pattern_id', 'Nullable(String)') AS pattern_id,
    JSONExtractKeys(q.body, 'runs') AS run_ids,
    d.decision_id AS decision_id,
    d.time AS since,
    parseDateTime64BestEffortOrNull(JSONExtractString(q.body, 'since'), 3, 'UTC')
        + toIntervalDay(JSONExtractUInt(p.policy, 'release_days')) AS expires,
    toBool((q.agent, q.key) IN (
        SELECT agent, JSONExtractString(body, 'task') FROM reports
        WHERE kind = 'flaky_task' AND JSONExtractString(body, 'verdict') = 'broken'
    )) AS broken
FROM reports AS q
LEFT ANY JOIN (
    SELECT agent, subject, argMax(decision_id, seq) AS decision_id, argMax(time, seq) AS time
    FROM decisions WHERE kind = 'task_quarantined' GROUP BY agent, subject
) AS d ON d.agent = q.agent AND d.subject = q.key
LEFT ANY JOIN policies AS p ON p.agent = q.agent
WHERE q.kind = 'quarantine'
