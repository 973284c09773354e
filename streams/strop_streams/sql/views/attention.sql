-- What needs a person: by `priority`, and within a kind the highest `severity` first.
-- It reads the learners' rows and not their views, whose joins would all be planned to no purpose, and `decision_rows`
-- without FINAL, which would read every decision's evidence. "The last day" is by the log: runs bring their own times.
SELECT agent, 1 AS priority, 'cycle' AS kind, toString(cycles_completed + 1) AS subject,
    ifNull(last_failure, '') AS detail, toUInt64(1) AS count, 0.0 AS severity, '' AS decision_id
FROM report_agent WHERE cycle_is_failing
UNION ALL
SELECT agent, 1, 'regression', key, summary, 1, severity, decision_id FROM report_regression
UNION ALL
-- A rollback is settled once its slot's strategy has changed again.
SELECT agent, 2, 'rollback', argMax(d.subject, seq), argMax(summary, seq), 1, 0, argMax(d.decision_id, seq)
FROM decision_rows AS d
WHERE d.kind IN ('strategy_rolled_back', 'strategy_applied') AND logged_at > now() - INTERVAL 1 DAY
GROUP BY agent, slot
HAVING argMax(d.kind = 'strategy_rolled_back' AND JSONExtractString(evidence, 'cause') != 'operator', seq)
UNION ALL
SELECT agent, 3, 'proposal', JSONExtractString(body, 'strategy'), JSONExtractString(body, 'summary'), 1,
    JSONExtractFloat(body, 'gain'), key
FROM reports WHERE reports.kind = 'proposal' AND JSONExtractString(body, 'status') = 'open'
UNION ALL
SELECT agent, 3, 'lesson', '', '', count(), 0, '' FROM report_lesson WHERE lesson.status = 'proposed' GROUP BY agent
UNION ALL
SELECT agent, 4, 'hold', key, replaceAll(JSONExtractString(body, 'hold'), '_', ' ') AS hold, 1, 0, ''
FROM reports WHERE reports.kind = 'experiment' AND hold != '' AND JSONExtractString(body, 'result') = ''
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
