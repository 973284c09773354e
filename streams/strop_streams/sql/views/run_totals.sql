-- `run_sums` with every score: a block is read run by run if one of its runs was scored after the rollups were made.
WITH
    -- Most scores are for the newest runs, which are in no rollup. Then the others need not be searched.
    (
        SELECT groupArray(run_key) FROM unseen_corrections
        WHERE type = 'run_scored' AND run_key NOT IN (
            SELECT run_key FROM run_rows WHERE block NOT IN (SELECT block FROM rollup_rows WHERE grain = 'block')
        )
    ) AS late,
    (SELECT groupUniqArray(block) FROM run_rows WHERE notEmpty(late) AND run_key IN late) AS rescored
SELECT * FROM run_sums WHERE block NOT IN rescored
UNION ALL
SELECT toLowCardinality('run') AS grain, * FROM run_facts WHERE notEmpty(rescored) AND block IN rescored
