-- What each slot of each agent serves. While `experiment` is set, runs draw by `weights` instead of using `strategy`.
SELECT s.agent AS agent, s.key AS slot, s.* EXCEPT (agent, key, place), d.applied AS applied_at
FROM report_strategy AS s
LEFT ANY JOIN (
    SELECT agent AS owner, decision_id, toNullable(time) AS applied FROM decisions WHERE kind = 'strategy_applied'
) AS d ON d.owner = s.agent AND d.decision_id = ifNull(s.applied_by, '')
