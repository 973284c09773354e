-- For each experiment, how each challenger changes each reported pattern against the baseline.
-- If the strategy makes no difference, an occurrence falls on the challenger with its logged chance q, whatever the
-- drift. Against a risk ratio r that has the likelihood ratio r^challenger / (1 - q + r * q). The mean over r of its
-- product is an e-value, so the confidence holds however often it is looked at.
WITH
    [0.05, 0.25, 0.5, 0.7, 1.4, 2, 4, 20] AS ratios,
    plans AS (
        SELECT
            agent,
            JSONExtractString(body, 'experiment') AS experiment,
            JSONExtractString(body, 'baseline') AS baseline,
            arrayJoin(JSONExtract(body, 'strategies', 'Array(String)')) AS strategy,
            JSONExtract(body, 'weights', 'Map(String, Float64)') AS split,
            multiIf(
                JSONExtractString(body, 'allocation') = 'adaptive', nan,
                empty(split), 0.5,
                split[strategy] / (split[strategy] + split[baseline])
            ) AS declared_chance
        FROM events
        WHERE type = 'experiment_started' AND strategy != baseline
    ),
    draws AS (
        SELECT agent, if(success, '', ifNull(pattern_id, '')) AS pattern, draw
        FROM runs
        ARRAY JOIN arrayPushFront(other_slots, (slot, ifNull(strategy, ''), experiment, weights, sticky_key)) AS draw
        WHERE draw.3 IS NOT NULL
    ),
    tallies AS (
        SELECT
            p.agent AS agent,
            p.experiment AS experiment,
            p.strategy AS strategy,
            p.baseline AS baseline,
            d.pattern AS pattern_id,
            d.draw.2 = p.strategy AS challenger,
            if(
                empty(d.draw.4), p.declared_chance, (d.draw.4)[p.strategy] / ((d.draw.4)[p.strategy] + (d.draw.4)[p.baseline])
            ) AS q,
            count() AS occurrences,
            -- Runs that share a sticky key share one draw.
            countIf(d.draw.5 IS NULL) + uniqExactIf(d.draw.5, d.pattern != '') AS chances
        FROM draws AS d
        JOIN plans AS p ON p.agent = d.agent AND p.experiment = assumeNotNull(d.draw.3)
        WHERE challenger OR d.draw.2 = p.baseline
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
            sum(count) OVER (PARTITION BY agent, experiment, strategy) AS runs,
            sum(baseline_count) OVER (PARTITION BY agent, experiment, strategy) AS baseline_runs,
            sumIf(chances * (challenger - q), q > 0 AND q < 1) AS excess,
            sumForEach(
                arrayMap(r -> if(q > 0 AND q < 1, chances * (challenger * log(r) - log(1 - q + r * q)), 0), ratios)
            ) AS log_ratios
        FROM tallies
        GROUP BY agent, experiment, strategy, baseline, pattern_id
    )
SELECT
    c.agent AS agent,
    c.experiment AS experiment,
    c.strategy AS strategy,
    c.baseline AS baseline,
    c.pattern_id AS pattern_id,
    p.template AS template,
    p.category AS category,
    multiIf(confidence <= policy.min_confidence, 'unclear', c.excess < 0, 'removes', 'brings') AS effect,
    -- The error budget is split among all of the experiment's comparisons.
    greatest(
        0, 1 - count() OVER (PARTITION BY c.agent, c.experiment) / arrayAvg(x -> exp(least(x, 50)), c.log_ratios)
    ) AS confidence,
    c.count AS count,
    c.runs AS runs,
    c.count / nullIf(c.runs, 0) AS rate,
    c.baseline_count AS baseline_count,
    c.baseline_runs AS baseline_runs,
    c.baseline_count / nullIf(c.baseline_runs, 0) AS baseline_rate
FROM contrasts AS c
JOIN (SELECT agent, pattern_id, template, category FROM patterns WHERE reported) AS p
    ON p.agent = c.agent AND p.pattern_id = c.pattern_id
LEFT ANY JOIN (
    SELECT agent, JSONExtractFloat(policy, 'min_confidence') AS min_confidence FROM policies
) AS policy ON policy.agent = c.agent
