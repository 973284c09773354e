-- What needs a person, the most pressing first by `priority`.
SELECT agent, 1 AS priority, 'cycle' AS kind, toString(cycles_completed + 1) AS subject,
    ifNull(last_failure, '') AS detail, toUInt64(1) AS count
FROM agents WHERE cycle_is_failing
UNION ALL
-- Not from `decisions`, whose FINAL would read the evidence of every decision.
SELECT agent, 2, 'rollback', any(subject), any(summary), 1
FROM decision_rows WHERE kind = 'strategy_rolled_back' AND coalesce(timestamp, logged_at) > now() - INTERVAL 1 DAY
    AND JSONExtractString(evidence, 'cause') != 'operator'
GROUP BY agent, seq
UNION ALL
SELECT agent, 3, 'proposal', strategy, summary, 1 FROM proposals WHERE status = 'open'
UNION ALL
SELECT agent, 4, 'hold', experiment, replaceAll(ifNull(hold, ''), '_', ' '), 1
FROM experiments WHERE result IS NULL AND hold IS NOT NULL
UNION ALL
SELECT agent, 5, 'broken', '', '', uniqExact(JSONExtractString(body, 'task'))
FROM reports WHERE kind = 'flaky_task' AND JSONExtractString(body, 'verdict') = 'broken' GROUP BY agent
UNION ALL
SELECT agent, 6, 'rejected', '', '', count() FROM rejection_rows FINAL WHERE logged_at > now() - INTERVAL 1 DAY GROUP BY agent
