-- Each agent's patterns: of failed runs, or with a `tool`, of failed steps inside runs.
-- Those with `reported` have met the policy's count and confidence.
WITH
    (part, whole) -> (whole.1 - part.1, whole.2 - part.2, whole.3 - part.3) AS rest,
    sums -> sums.2 / nullIf(sums.1, 0) AS mean,
    sums -> greatest(0, sums.3 - sums.2 * sums.2 / sums.1) / (sums.1 - 1) / sums.1 AS variance_of_mean,
    -- The runs with a failed step against the others: the difference of their means, and its 95% margin.
    (part, whole) -> if(
        p.tool IS NOT NULL AND part.1 >= 5 AND rest(part, whole).1 >= 5, mean(part) - mean(rest(part, whole)), NULL
    ) AS change,
    (part, whole) -> if(
        change(part, whole) IS NULL,
        NULL,
        -- Close to Student's quantile for the smaller side.
        (1.96 + 3.3 / (least(part.1, whole.1 - part.1) - 1))
            * sqrt(variance_of_mean(part) + variance_of_mean(rest(part, whole)))
    ) AS margin,
    -- A failed run is wasted whole. A failed step costs what it adds, once that is beyond chance.
    (part, whole) -> multiIf(
        part.1 <= 0, NULL,
        p.tool IS NULL, greatest(0, part.2),
        change(part, whole) > margin(part, whole), change(part, whole) * part.1,
        NULL
    ) AS waste,
    (tally, more) -> (tally.1 + 2 * more, tally.2 + more, tally.2 + more) AS outcomes,
    (
        SELECT groupUniqArrayArray([toUInt64(first_place), toUInt64(last_place)]) FROM report_pattern
        WHERE first_seen IS NULL
    ) AS undated
SELECT
    p.agent AS agent,
    p.key AS pattern_id,
    p.template AS template,
    p.category AS category,
    p.cause AS cause,
    p.mitigation AS mitigation,
    p.count AS count,
    p.confidence AS confidence,
    p.reported AS reported,
    -- A row is written only when its pattern occurs, so silence has to be noticed here.
    multiIf(
        runs_since > p.stops_after AND p.count > 1, 'stopped',
        p.trend != 'new' AND ifNull(p.rate, 0) * runs_since > 7, 'falling',
        p.trend
    ) AS trend,
    -- After n runs without it, a share above 3 / n is ruled out at 95%.
    multiIf(trend = 'stopped', 0, p.rate IS NULL, NULL, least(p.rate, 3 / greatest(runs_since, 1))) AS rate,
    greatest(0, totals.runs - p.last_run) AS runs_since,
    coalesce(toDateTime64(p.first_seen, 3, 'UTC'), logged.times[p.first_place]) AS first_seen,
    coalesce(toDateTime64(p.last_seen, 3, 'UTC'), logged.times[p.last_place]) AS last_seen,
    p.examples AS examples,
    p.example_run_ids AS example_run_ids,
    p.tool AS tool,
    waste(p.tally.cost_usd, totals.watched.cost_usd) AS cost_usd,
    waste(p.tally.duration_ms, totals.watched.duration_ms) AS duration_ms,
    toInt64(round(waste(p.tally.tokens, totals.watched.tokens))) AS tokens,
    change(outcomes(p.tally, 0), outcomes(totals.watched, 0)) AS success_change,
    -- With a success and a failure more on each side (Agresti and Caffo), so that rates of 0 and 1 have a margin.
    if(success_change IS NULL, NULL, margin(outcomes(p.tally, 1), outcomes(totals.watched, 2))) AS success_margin,
    change(p.tally.cost_usd, totals.watched.cost_usd) AS cost_usd_change,
    margin(p.tally.cost_usd, totals.watched.cost_usd) AS cost_usd_margin,
    change(p.tally.duration_ms, totals.watched.duration_ms) AS duration_ms_change,
    margin(p.tally.duration_ms, totals.watched.duration_ms) AS duration_ms_margin
FROM report_pattern AS p
LEFT ANY JOIN report_pattern_totals AS totals ON totals.agent = p.agent
-- Runs with no timestamp count from when they were logged.
LEFT ANY JOIN (
    SELECT agent, mapFromArrays(groupArray(toInt64(place)), groupArray(toNullable(time))) AS times
    FROM run_rows
    WHERE notEmpty(undated) AND place IN undated AND block NOT IN (
        SELECT block FROM (
            SELECT block, min(first_place) AS low, max(last_place) AS high FROM rollup_rows
            WHERE grain = 'block' GROUP BY block
        )
        WHERE NOT arrayExists(it -> it BETWEEN low AND high, undated)
    ) AND (agent, place) IN (
        SELECT agent, toUInt64(arrayJoin([first_place, last_place])) FROM report_pattern WHERE first_seen IS NULL
    )
    GROUP BY agent
) AS logged ON logged.agent = p.agent
