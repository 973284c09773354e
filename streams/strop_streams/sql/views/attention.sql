-- What needs a person, the most pressing first by `priority`.
-- It reads `reports` and not each learner's view, whose columns and joins would all be planned to no purpose.
SELECT agent, 1 AS priority, 'cycle' AS kind, toString(cycles_completed + 1) AS subject,
    ifNull(last_failure, '') AS detail, toUInt64(1) AS count
FROM report_agent WHERE cycle_is_failing
UNION ALL
SELECT agent, 1, 'regression', key, summary, 1 FROM report_regression
UNION ALL
-- Not from `decisions`, whose FINAL would read the evidence of every decision.
SELECT agent, 2, 'rollback', any(subject), any(summary), 1
FROM decision_rows WHERE kind = 'strategy_rolled_back' AND coalesce(timestamp, logged_at) > now() - INTERVAL 1 DAY
    AND JSONExtractString(evidence, 'cause') != 'operator'
GROUP BY agent, seq
UNION ALL
SELECT agent, 3, 'proposal', JSONExtractString(body, 'strategy'), JSONExtractString(body, 'summary'), 1
FROM reports WHERE kind = 'proposal' AND JSONExtractString(body, 'status') = 'open'
UNION ALL
SELECT agent, 3, 'lesson', '', '', count()
FROM report_lesson WHERE lesson.status = 'proposed' GROUP BY agent
UNION ALL
SELECT agent, 4, 'hold', key, replaceAll(JSONExtractString(body, 'hold'), '_', ' ') AS hold, 1
FROM reports WHERE kind = 'experiment' AND hold != '' AND JSONExtractString(body, 'result') = ''
UNION ALL
SELECT agent, 4, 'pattern', argMax(subject, seq), argMax(summary, seq), uniqExact(subject)
FROM decision_rows WHERE kind = 'pattern_detected' AND coalesce(timestamp, logged_at) > now() - INTERVAL 1 DAY
GROUP BY agent
UNION ALL
SELECT agent, 5, 'broken', '', '', uniqExact(JSONExtractString(body, 'task'))
FROM reports WHERE kind = 'flaky_task' AND JSONExtractString(body, 'verdict') = 'broken' GROUP BY agent
UNION ALL
SELECT agent, 6, 'rejected', '', '', count() FROM rejection_rows FINAL WHERE logged_at > now() - INTERVAL 1 DAY GROUP BY agent
