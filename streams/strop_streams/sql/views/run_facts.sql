-- Each run in the shape of a rollup's row, so that one query can sum both.
SELECT
    block,
    agent,
    toLowCardinality(task) AS task,
    toLowCardinality(if(
        hasAny(context.keys, ['job', 'os', 'platform', 'browser']),
        arrayStringConcat(
            arrayFilter(it -> it != '', [context['job'], context['os'], context['platform'], context['browser']]), ' '
        ),
        ''
    )) AS job,
    toBool(ifNull(source, '') = 'ci' OR mapContains(context, 'build')) AS is_ci,
    toLowCardinality(slot) AS slot,
    strategy, experiment, weights, sticky_key, other_slots, revision, source, pattern_id, cause,
    failed_steps.tool AS failed_tools,
    lessons,
    withheld_lessons,
    toUInt32(1) AS runs,
    toUInt32(success) AS passes,
    place AS first_place,
    place AS last_place,
    time AS first_time,
    time AS last_time,
    toUInt32(r.duration_ms IS NOT NULL) AS timed,
    ifNull(r.duration_ms, 0) AS duration_ms,
    toUInt32(r.cost_usd IS NOT NULL) AS priced,
    ifNull(r.cost_usd, 0) AS cost_usd,
    toUInt32(r.score IS NOT NULL) AS scored,
    ifNull(r.score, 0) AS score,
    -- Odd for a pass, and the newest sorts first.
    [-toInt64(place * 2 + success)] AS outcomes,
    run_key
FROM runs AS r
