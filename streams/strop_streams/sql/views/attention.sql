-- What needs a person: by `priority`, and within a kind the highest `severity` first.
-- It reads the learners' rows and not their views, whose joins would all be planned to no purpose, and `decision_rows`
-- without FINAL, which would read every decision's evidence. Days are by the log: runs bring their own times.
SELECT agent, 1 AS priority, 'cycle' AS kind, toString(cycles_completed + 1) AS subject,
    ifNull(last_failure, '') AS detail, toUInt64(1) AS count, 0.0 AS severity, '' AS decision_id
FROM report_agent WHERE cycle_is_failing
UNION ALL
SELECT agent, 1, 'regression', key, summary, 1, severity, decision_id FROM report_regression
UNION ALL
-- A rollback is settled once its strategy is rejected, or its slot's strategy has changed again.
SELECT agent, 2, 'rollback', strategy, summary, 1, 0, p.decision_id
FROM report_proposal AS p
WHERE status = 'rolled_back' AND rollback_cause != 'operator' AND p.decision_id IN (
    SELECT argMax(d.decision_id, seq) FROM decision_rows AS d
    WHERE d.kind IN ('strategy_rolled_back', 'strategy_applied') AND logged_at > now() - INTERVAL 7 DAY
    GROUP BY agent, slot
)
UNION ALL
SELECT agent, 3, 'proposal', strategy, if(empty(blockers), summary, arrayStringConcat(blockers, '; ')), 1,
    ifNull(gain, 0), key
FROM report_proposal WHERE status = 'open'
UNION ALL
SELECT agent, 3, 'lesson', '', '', count(), 0, '' FROM report_lesson WHERE lesson.status = 'proposed' GROUP BY agent
UNION ALL
SELECT agent, 4, 'hold', key, replaceAll(ifNull(hold, ''), '_', ' '), 1, 0, ''
FROM report_experiment WHERE hold IS NOT NULL AND result IS NULL
UNION ALL
SELECT agent, 4, 'pattern', argMax(d.subject, seq), argMax(summary, seq), uniqExact(d.subject), 0, argMax(d.decision_id, seq)
FROM decision_rows AS d WHERE d.kind = 'pattern_detected' AND logged_at > now() - INTERVAL 1 DAY GROUP BY agent
UNION ALL
SELECT agent, 5, 'broken', '', '', uniqExact(task), 0, '' FROM report_flaky_task WHERE verdict = 'broken' GROUP BY agent
UNION ALL
SELECT agent, 6, 'rejected', '', '', count(), 0, ''
FROM rejection_rows FINAL WHERE logged_at > now() - INTERVAL 1 DAY GROUP BY agent
UNION ALL
SELECT agent, 6, 'unjoined', '', arrayStringConcat(arraySlice(run_ids, 1, 3), ', '),
    toUInt64(waiting_scores + dropped_scores + missed_marks), 0, ''
FROM report_unjoined
