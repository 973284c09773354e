-- pass^k: the chance that k runs of a task all pass, averaged over the tasks that ran at least k times. For a task with
-- c passes in n runs, C(c, k) / C(n, k) estimates it without bias. The interval is Wilson's over the tasks.
WITH 1.96 * 1.96 AS z2, sqrt(z2 * tasks * pass_k * (1 - pass_k) + z2 * z2 / 4) AS spread
SELECT
    agent,
    strategy,
    is_test,
    k,
    count() AS tasks,
    avg(arrayProduct(arrayMap(drawn -> greatest(0, passes - drawn) / (runs - drawn), range(k)))) AS pass_k,
    greatest(0, (tasks * pass_k + z2 / 2 - spread) / (tasks + z2)) AS low,
    least(1, (tasks * pass_k + z2 / 2 + spread) / (tasks + z2)) AS high
FROM task_rates
ARRAY JOIN range(1, least(runs, 8) + 1) AS k
GROUP BY agent, strategy, is_test, k
