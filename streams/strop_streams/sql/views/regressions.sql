-- The regressions that are open: one for each measure of an agent that has neither recovered nor been accepted.
SELECT
    r.agent AS agent,
    key AS measure,
    summary,
    expected,
    observed,
    runs,
    current,
    severity,
    since_run_id,
    since_place,
    -- Runs that have no timestamp are dated by when the regression was logged.
    coalesce(since_time, d.time) AS since,
    d.time AS detected_at,
    factors,
    new_task_share,
    r.decision_id AS decision_id
FROM report_regression AS r
LEFT ANY JOIN (
    SELECT agent, decision_id, coalesce(timestamp, logged_at) AS time FROM decision_rows WHERE kind = 'regression_detected'
) AS d ON d.agent = r.agent AND d.decision_id = r.decision_id
