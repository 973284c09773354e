-- The runs that have a task, with what tells tests and their histories apart.
SELECT
    agent,
    assumeNotNull(runs.task) AS task,
    strategy,
    arraySort(arrayMap(other -> concat(other.slot, '=', other.strategy), runs.other_slots)) AS other_slots,
    arrayStringConcat(
        arrayFilter(value -> value != '', [context['job'], context['os'], context['platform'], context['browser']]), ' '
    ) AS job,
    toBool(
        ifNull(source, '') = 'ci' OR mapContains(context, 'build')
        OR agent IN (SELECT agent FROM policies WHERE JSONExtractBool(policy, 'test_suite'))
    ) AS is_test,
    success,
    place,
    time
FROM runs
WHERE runs.task IS NOT NULL
