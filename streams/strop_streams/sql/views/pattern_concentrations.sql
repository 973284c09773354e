-- The strategies, tasks and revisions in which a reported pattern is over-represented.
-- `evidence` is the log likelihood ratio of two rates (here, elsewhere) against one. It must reach log(100 * values),
-- so that having many tasks to choose from does not by itself turn one up.
-- Arrays rather than window functions or grouping sets, through which a filter on the agent would not reach the runs.
WITH
    (k, n) -> if(k = 0 OR k = n, 0, k * log(k / n) + (n - k) * log(1 - k / n)) AS likelihood,
    sums AS (
        SELECT
            agent,
            if(passes > 0, NULL, pattern_id) AS pattern,
            task,
            -- Stretches give these in fewer rows.
            if(grain = 'outcome', NULL, strategy) AS its_strategy,
            if(grain = 'outcome', NULL, revision) AS its_revision,
            sum(runs) AS n
        FROM run_sums WHERE grain IN ('outcome', 'stretch', 'run') GROUP BY ALL
    ),
    by_value AS (
        SELECT agent, dimension, value, sum(n) AS total, sumMapIf([ifNull(pattern, '')], [n], pattern IS NOT NULL) AS counts
        FROM sums
        ARRAY JOIN
            ['strategy', 'task', 'revision'] AS dimension,
            [ifNull(its_strategy, ''), ifNull(task, ''), ifNull(its_revision, '')] AS value
        WHERE value != '' GROUP BY agent, dimension, value
    ),
    by_dimension AS (
        SELECT
            agent,
            dimension,
            count() AS `values`,
            sum(total) AS all_runs,
            groupArrayArray(arrayMap((id, k) -> (id, value, k, total), counts.1, counts.2)) AS cells
        FROM by_value GROUP BY agent, dimension
    ),
    by_pattern AS (
        SELECT agent, dimension, `values`, all_runs, cell.1 AS pattern_id, sum(cell.3) AS all_count, groupArray(cell) AS own
        FROM by_dimension ARRAY JOIN cells AS cell GROUP BY ALL
    )
SELECT
    agent,
    pattern_id,
    dimension,
    cell.2 AS value,
    cell.3 AS count,
    cell.4 AS runs,
    count / runs AS rate,
    (all_count - count) / (all_runs - runs) AS rate_elsewhere,
    likelihood(count, runs) + likelihood(all_count - count, all_runs - runs) - likelihood(all_count, all_runs) AS evidence
FROM by_pattern
ARRAY JOIN own AS cell
WHERE runs < all_runs AND rate >= 1.5 * rate_elsewhere AND evidence >= log(100 * `values`)
    AND (agent, pattern_id) IN (SELECT agent, key FROM report_pattern WHERE reported)
