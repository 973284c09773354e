-- Each strategy that an experiment recommended, and what became of it. Those with status 'open' wait for an operator.
SELECT
    p.agent AS agent,
    p.key AS proposal_id,
    JSONExtractUInt(p.body, 'seq') AS seq,
    JSONExtractString(p.body, 'status') AS status,
    JSONExtractString(p.body, 'slot') AS slot,
    JSONExtractString(p.body, 'experiment') AS experiment,
    JSONExtractString(p.body, 'strategy') AS strategy,
    JSONExtractString(p.body, 'baseline') AS baseline,
    JSONExtractRaw(p.body, 'config') AS config,
    JSONExtractString(p.body, 'grounds') AS grounds,
    JSONExtract(p.body, 'confidence', 'Nullable(Float64)') AS confidence,
    JSONExtract(p.body, 'blockers', 'Array(String)') AS blockers,
    JSONExtractRaw(p.body, 'checks') AS checks,
    JSONExtractString(p.body, 'summary') AS summary,
    JSONExtractString(p.body, 'decision_id') AS decision_id,
    d.proposed AS proposed_at
FROM reports AS p
LEFT ANY JOIN (
    SELECT agent, decision_id, toNullable(time) AS proposed
    FROM decisions WHERE kind IN ('strategy_proposed', 'strategy_applied')
) AS d ON d.agent = p.agent AND d.decision_id = p.key
WHERE p.kind = 'proposal'
