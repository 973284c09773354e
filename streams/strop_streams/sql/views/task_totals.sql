-- The rows of `run_sums` that have a task, with what tells tests and their histories apart.
SELECT
    agent,
    assumeNotNull(t.task) AS task,
    strategy,
    arraySort(arrayMap(other -> concat(other.slot, '=', other.strategy), t.other_slots)) AS other_slots,
    job,
    toBool(is_ci OR agent IN (SELECT agent FROM policies WHERE JSONExtractBool(policy, 'test_suite'))) AS is_test,
    runs,
    passes,
    last_time,
    outcomes
FROM run_sums AS t
WHERE grain IN ('task', 'run') AND t.task IS NOT NULL
