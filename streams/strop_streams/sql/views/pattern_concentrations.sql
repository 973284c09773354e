-- The strategies, tasks and revisions in which a reported pattern is over-represented.
-- `evidence` is the log likelihood ratio of two rates (here, elsewhere) against one. It must reach log(100 * values),
-- so that having many tasks to choose from does not by itself turn one up.
WITH
    (k, n) -> if(k = 0 OR k = n, 0, k * log(k / n) + (n - k) * log(1 - k / n)) AS likelihood
SELECT
    agent,
    pattern_id,
    CAST(dimension, 'String') AS dimension,
    value,
    count,
    runs,
    count / runs AS rate,
    (all_count - count) / (all_runs - runs) AS rate_elsewhere,
    likelihood(count, runs) + likelihood(all_count - count, all_runs - runs) - likelihood(all_count, all_runs) AS evidence
FROM (
    SELECT
        agent,
        pattern_id,
        dimension,
        value,
        count,
        sum(count) OVER (PARTITION BY agent, dimension, value) AS runs,
        sum(count) OVER (PARTITION BY agent, dimension, pattern_id) AS all_count,
        sum(count) OVER (PARTITION BY agent, dimension) AS all_runs,
        uniqExact(value) OVER (PARTITION BY agent, dimension) AS `values`
    FROM (
        SELECT
            agent,
            if(success, '', ifNull(r.pattern_id, '')) AS pattern_id,
            multiIf(grouping(strategy) = 0, 'strategy', grouping(task) = 0, 'task', 'revision') AS dimension,
            coalesce(strategy, task, revision, '') AS value,
            count() AS count
        FROM runs AS r
        GROUP BY GROUPING SETS ((agent, pattern_id, strategy), (agent, pattern_id, task), (agent, pattern_id, revision))
        HAVING value != ''
    )
)
WHERE runs < all_runs AND rate >= 1.5 * rate_elsewhere AND evidence >= log(100 * `values`)
    AND (agent, pattern_id) IN (SELECT agent, key FROM report_pattern WHERE reported)
