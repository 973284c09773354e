-- For each experiment, how each challenger changes each reported pattern against the baseline.
-- If the strategy makes no difference, an occurrence falls on the challenger with its logged chance q, whatever the
-- drift. Against a risk ratio r that has the likelihood ratio r^challenger / (1 - q + r * q). The mean over r of its
-- product is an e-value, so the confidence holds however often it is looked at.
WITH
    [0.05, 0.25, 0.5, 0.7, 1.4, 2, 4, 20] AS ratios,
    plans AS (
        SELECT
            e.agent AS agent,
            e.key AS experiment,
            baseline,
            arrayJoin(strategies) AS strategy,
            multiIf(
                allocation = 'adaptive', nan,
                empty(split), 0.5,
                split[strategy] / (split[strategy] + split[baseline])
            ) AS declared_chance
        FROM report_experiment AS e
        -- A retrial has no such event, and its runs log their weights.
        LEFT ANY JOIN (
            SELECT agent, JSONExtract(body, 'Tuple(experiment String, weights Map(String, Float64))') AS design,
                design.experiment AS name, design.weights AS split
            FROM events WHERE type = 'experiment_started'
        ) AS started ON started.agent = e.agent AND started.name = e.key
        WHERE strategy != baseline
    ),
    draws AS (
        SELECT
            agent,
            if(passes > 0, '', ifNull(pattern_id, '')) AS pattern,
            assumeNotNull(its_experiment) AS drawn_in,
            drawn,
            any(its_weights) AS odds,
            sum(runs) AS draw_count,
            sumIf(runs, its_key IS NULL) AS free_draws,
            uniqExactStateIf(assumeNotNull(its_key), its_key IS NOT NULL AND pattern != '') AS sticky_keys
        FROM run_sums
        ARRAY JOIN
            arrayPushFront(other_slots.experiment, experiment) AS its_experiment,
            arrayPushFront(other_slots.strategy, ifNull(strategy, '')) AS drawn,
            arrayPushFront(other_slots.weights, weights) AS its_weights,
            arrayPushFront(other_slots.sticky_key, sticky_key) AS its_key
        WHERE grain IN ('stretch', 'run') AND its_experiment IS NOT NULL
        GROUP BY agent, pattern, drawn_in, drawn, cityHash64(its_weights)
    ),
    tallies AS (
        SELECT
            d.agent AS agent,
            p.experiment AS experiment,
            p.strategy AS strategy,
            p.baseline AS baseline,
            d.pattern AS pattern_id,
            drawn = p.strategy AS challenger,
            if(empty(odds), p.declared_chance, odds[p.strategy] / (odds[p.strategy] + odds[p.baseline])) AS q,
            sum(draw_count) AS occurrences,
            -- Runs that share a sticky key share one draw.
            sum(free_draws) + uniqExactMerge(sticky_keys) AS chances
        FROM draws AS d
        JOIN plans AS p ON p.agent = d.agent AND p.experiment = drawn_in
        WHERE challenger OR drawn = p.baseline
        GROUP BY agent, experiment, strategy, baseline, pattern_id, challenger, q
    ),
    contrasts AS (
        SELECT
            agent,
            experiment,
            strategy,
            baseline,
            pattern_id,
            sumIf(occurrences, challenger) AS count,
            sumIf(occurrences, NOT challenger) AS baseline_count,
            sumIf(chances * (challenger - q), q > 0 AND q < 1) AS excess,
            arrayAvg(x -> exp(least(x, 50)), sumForEach(
                arrayMap(r -> if(q > 0 AND q < 1, chances * (challenger * log(r) - log(1 - q + r * q)), 0), ratios)
            )) AS e_value
        FROM tallies
        GROUP BY agent, experiment, strategy, baseline, pattern_id
    ),
    -- Arrays rather than window functions, through which a query's filter on the agent would not reach the runs.
    trials AS (
        SELECT
            c.agent AS agent,
            experiment,
            sumMap(map(strategy, count)) AS runs_of,
            sumMap(map(strategy, baseline_count)) AS baseline_runs_of,
            groupArrayIf(
                (strategy, baseline, pattern_id, count, baseline_count, excess, e_value, p.template, p.category),
                p.key != ''
            ) AS comparisons
        FROM contrasts AS c
        LEFT ANY JOIN (
            SELECT agent, key, template, category FROM report_pattern WHERE reported
        ) AS p ON p.agent = c.agent AND p.key = c.pattern_id
        GROUP BY agent, experiment
    )
SELECT
    t.agent AS agent,
    experiment,
    c.1 AS strategy,
    c.2 AS baseline,
    c.3 AS pattern_id,
    c.8 AS template,
    c.9 AS category,
    multiIf(confidence <= JSONExtractFloat(policy, 'min_confidence'), 'unclear', c.6 < 0, 'removes', 'brings') AS effect,
    -- The error budget is split among all of the experiment's comparisons.
    greatest(0, 1 - length(comparisons) / c.7) AS confidence,
    c.4 AS count,
    runs_of[strategy] AS runs,
    count / nullIf(runs, 0) AS rate,
    c.5 AS baseline_count,
    baseline_runs_of[strategy] AS baseline_runs,
    baseline_count / nullIf(baseline_runs, 0) AS baseline_rate
FROM trials AS t
LEFT ANY JOIN policies ON policies.agent = t.agent
ARRAY JOIN comparisons AS c
