-- The marks and scores that the rollups may lack.
SELECT agent, type, place, run_key
FROM event_rows
LEFT ANY JOIN (SELECT agent, max(version) AS seen FROM rollup_rows WHERE grain = 'seen' GROUP BY agent) AS s USING agent
WHERE type IN ('run_marked', 'run_scored') AND place > seen
