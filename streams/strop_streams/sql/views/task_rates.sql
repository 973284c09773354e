-- How often each task passes under each strategy, with Wilson's 95% interval. The order of its runs plays no part.
WITH 1.96 * 1.96 AS z2, sqrt(z2 * passes * (runs - passes) / runs + z2 * z2 / 4) AS spread
SELECT
    agent,
    task,
    strategy,
    is_test,
    sum(t.runs) AS runs,
    sum(t.passes) AS passes,
    passes / runs AS pass_rate,
    if(passes = 0, 0, (passes + z2 / 2 - spread) / (runs + z2)) AS low,
    if(passes = runs, 1, (passes + z2 / 2 + spread) / (runs + z2)) AS high,
    max(last_time) AS last_seen
FROM task_totals AS t
GROUP BY agent, task, strategy, is_test
