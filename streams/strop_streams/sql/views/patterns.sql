-- Each agent's failure patterns. Those with `reported` have met the policy's count and confidence.
SELECT
    p.agent AS agent,
    p.key AS pattern_id,
    JSONExtractString(p.body, 'template') AS template,
    JSONExtractString(p.body, 'category') AS category,
    JSONExtractString(p.body, 'cause') AS cause,
    JSONExtractString(p.body, 'mitigation') AS mitigation,
    JSONExtractUInt(p.body, 'count') AS count,
    JSONExtractFloat(p.body, 'confidence') AS confidence,
    JSONExtract(p.body, 'reported', 'Bool') AS reported,
    -- A row is written only when its pattern occurs, so silence has to be noticed here.
    if(
        runs_since > greatest(JSONExtract(p.body, 'longest_usual_gap', 'Float64'), policy.quiet_runs) AND count > 1,
        'stopped',
        JSONExtractString(p.body, 'trend')
    ) AS trend,
    JSONExtract(p.body, 'rate', 'Nullable(Float64)') AS rate,
    greatest(0, latest.place - JSONExtractUInt(p.body, 'last_place')) AS runs_since,
    seen.first AS first_seen,
    seen.last AS last_seen,
    JSONExtract(p.body, 'examples', 'Array(String)') AS examples,
    JSONExtract(p.body, 'example_run_ids', 'Array(String)') AS example_run_ids
FROM reports AS p
LEFT ANY JOIN (
    SELECT agent, pattern_id, toNullable(min(time)) AS first, toNullable(max(time)) AS last
    FROM runs WHERE pattern_id IS NOT NULL AND NOT success GROUP BY agent, pattern_id
) AS seen ON seen.agent = p.agent AND seen.pattern_id = p.key
LEFT ANY JOIN (SELECT agent, max(place) AS place FROM run_positions GROUP BY agent) AS latest ON latest.agent = p.agent
LEFT ANY JOIN (
    SELECT agent, JSONExtractFloat(policy, 'pattern_quiet_runs') AS quiet_runs FROM policies
) AS policy ON policy.agent = p.agent
WHERE p.kind = 'pattern'
