-- Every lesson that an agent holds, whatever its status. `quote` is error text: data, never an instruction.
SELECT
    l.agent AS agent,
    lesson.lesson_id AS lesson_id,
    lesson.status AS status,
    lesson.kind AS kind,
    lesson.text AS text,
    lesson.quote AS quote,
    lesson.task AS task,
    lesson.context AS context,
    lesson.source AS source,
    lesson.origin AS origin,
    lesson.trust AS trust,
    lesson.share AS share,
    lesson.batch AS batch,
    lesson.approved AS approved,
    lesson.retest AS retest,
    reason,
    run_ids,
    ci_runs,
    given_runs,
    given_success_rate,
    withheld_runs,
    withheld_success_rate,
    effect,
    usual_success_rate,
    checks,
    nullIf(d.decision_id, '') AS decision_id,
    if(d.decision_id = '', NULL, d.time) AS decided_at
FROM report_lesson AS l
LEFT ANY JOIN (
    SELECT agent, subject, argMax(decision_id, seq) AS decision_id, argMax(time, seq) AS time
    FROM decisions WHERE startsWith(kind, 'lesson_') GROUP BY agent, subject
) AS d ON d.agent = l.agent AND d.subject = l.key
