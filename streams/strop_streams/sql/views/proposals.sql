-- Each strategy that an experiment recommended, and what became of it. Those with status 'open' wait for an operator.
SELECT
    p.agent AS agent,
    p.key AS proposal_id,
    d.seq AS seq,
    p.* EXCEPT (agent, key, place),
    p.saved_per_1000_usd * p.runs_served / 1000 AS saved_usd,
    d.proposed AS proposed_at
FROM report_proposal AS p
LEFT ANY JOIN (
    SELECT agent AS owner, decision_id AS id, seq, toNullable(time) AS proposed
    FROM decisions WHERE kind IN ('strategy_proposed', 'strategy_applied')
) AS d ON d.owner = p.agent AND d.id = p.key
