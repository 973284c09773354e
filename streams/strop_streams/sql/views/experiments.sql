-- Every experiment, live or ended. `confidence`, `checks` and `blockers` are about `leader`: the challenger that was
-- applied, or else the best. `serving` is what its slot serves now, outside any draw.
SELECT
    e.* EXCEPT (key, place, arms, details, guardrails, routes),
    e.arms[indexOf(e.arms.strategy, ifNull(e.leader, ''))].gain AS gain,
    e.arms[indexOf(e.arms.strategy, ifNull(e.leader, ''))].gain_low AS gain_low,
    e.arms[indexOf(e.arms.strategy, ifNull(e.leader, ''))].gain_high AS gain_high,
    e.arms[indexOf(e.arms.strategy, ifNull(e.leader, ''))].cost_ratio AS cost_ratio,
    s.serves AS serving,
    toBool(has(undone.names, ifNull(e.applied, ''))) AS rolled_back,
    span.first_seq AS seq,
    span.started AS started_at,
    span.ended AS ended_at
FROM report_experiment AS e
LEFT ANY JOIN (
    SELECT agent AS owner, key AS name, strategy AS serves FROM report_strategy
) AS s ON s.owner = e.agent AND s.name = e.slot
LEFT ANY JOIN (
    SELECT agent AS owner, arrayJoin([experiment, ifNull(parent, '')]) AS name, groupArray(strategy) AS names
    FROM report_proposal WHERE status IN ('rolled_back', 'rejected') GROUP BY owner, name
) AS undone ON undone.owner = e.agent AND undone.name = e.experiment
LEFT ANY JOIN (
    SELECT
        agent AS owner,
        subject,
        maxIf(seq, kind = 'experiment_started') AS first_seq,
        maxIfOrNull(time, kind = 'experiment_started') AS started,
        maxIfOrNull(time, kind = 'experiment_ended') AS ended
    FROM decisions WHERE kind IN ('experiment_started', 'experiment_ended') GROUP BY owner, subject
) AS span ON span.owner = e.agent AND span.subject = e.experiment
