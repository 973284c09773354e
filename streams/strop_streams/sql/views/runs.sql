-- Every accepted run, with its latest mark, score and pattern. ClickHouse skips the joins that a query does not use.
SELECT
    r.agent AS agent,
    r.run_id AS run_id,
    r.task AS task,
    r.strategy AS strategy,
    -- A set rather than the join below, because nearly every query reads this column. Each mark overturns one outcome.
    toBool(r.success != (
        bitXor(r.run_key, r.success) IN (SELECT bitXor(run_key, mark != 'false-fail') FROM marks)
    )) AS success,
    r.success AS reported_success,
    nullIf(m.mark, '') AS mark,
    coalesce(s.score, r.score) AS score,
    mapUpdate(r.scores, named.scores) AS scores,
    r.duration_ms AS duration_ms,
    r.cost_usd AS cost_usd,
    r.cost_estimated AS cost_estimated,
    r.tokens AS tokens,
    r.error AS error,
    r.failed_steps AS failed_steps,
    r.trace_id AS trace_id,
    coalesce(nullIf(merged.survivor, ''), r.pattern_id) AS pattern_id,
    multiIf(
        m.mark = 'confirmed-bug', 'product_bug',
        m.mark = 'false-fail', if(r.success, NULL, 'test_bug'),
        m.mark = 'false-pass', ifNull(r.cause, 'unknown'),
        r.cause
    ) AS cause,
    r.revision AS revision,
    r.source AS source,
    r.timestamp AS timestamp,
    r.context AS context,
    coalesce(r.slot, 'default') AS slot,
    r.experiment AS experiment,
    r.weights AS weights,
    r.sticky_key AS sticky_key,
    r.other_slots AS other_slots,
    r.lessons AS lessons,
    r.withheld_lessons AS withheld_lessons,
    r.time AS time,
    r.place AS place,
    r.log_partition AS log_partition,
    r.log_offset AS log_offset,
    r.block AS block,
    -- A condition on this also narrows the scores that are joined.
    r.run_key AS run_key
FROM run_rows AS r FINAL
LEFT ANY JOIN (SELECT run_key, mark FROM marks) AS m ON m.run_key = r.run_key
LEFT ANY JOIN (
    SELECT run_key, argMax(score, place) AS score FROM event_rows
    WHERE type = 'run_scored' AND score_name = '' GROUP BY run_key
) AS s ON s.run_key = r.run_key
LEFT ANY JOIN (
    SELECT run_key, mapFromArrays(groupArray(score_name), groupArray(latest)) AS scores
    FROM (
        SELECT run_key, score_name, assumeNotNull(argMax(score, place)) AS latest FROM event_rows
        WHERE type = 'run_scored' AND score_name != '' GROUP BY run_key, score_name
    )
    GROUP BY run_key
) AS named ON named.run_key = r.run_key
LEFT ANY JOIN (
    SELECT bitXor(cityHash64(agent), xxh3(key)) AS pattern_key, `into` AS survivor
    FROM report_pattern_merge
) AS merged ON merged.pattern_key = bitXor(cityHash64(r.agent), xxh3(ifNull(r.pattern_id, '')))
