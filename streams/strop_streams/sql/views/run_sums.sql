-- Every run, summed up where its block has a rollup that still holds, and else by itself with the grain 'run'.
-- Read 'run' and one other grain. A mark that is newer than the rollups puts its run's block out of date. Scores are
-- too many for that to be cheap, so a question about them asks `run_totals`.
WITH (
    SELECT (groupArray(block), groupArray(latest)) FROM (
        SELECT block, max(version) AS latest FROM rollup_rows
        WHERE grain = 'block' AND block NOT IN (
            SELECT block FROM run_rows
            WHERE EXISTS (SELECT 1 FROM unseen_corrections WHERE type = 'run_marked')
                AND run_key IN (SELECT run_key FROM unseen_corrections WHERE type = 'run_marked')
        )
        GROUP BY block
    )
) AS rolled
SELECT u.* EXCEPT (version, row_key) REPLACE (coalesce(nullIf(merged.survivor, ''), u.pattern_id) AS pattern_id)
FROM rollup_rows AS u
LEFT ANY JOIN (
    SELECT bitXor(cityHash64(agent), xxh3(key)) AS pattern_key, `into` AS survivor FROM report_pattern_merge
) AS merged ON merged.pattern_key = bitXor(cityHash64(u.agent), xxh3(ifNull(u.pattern_id, '')))
WHERE version IN rolled.2
UNION ALL
SELECT toLowCardinality('run') AS grain, * EXCEPT run_key FROM run_facts WHERE block NOT IN rolled.1
