-- Each route of each table that has had a trial, with the figures of that trial. The first route that matches decides.
-- `saved_usd` is the route's saving in the trial, times the runs since the table was applied.
SELECT
    e.agent AS agent,
    e.slot AS slot,
    e.experiment AS experiment,
    e.parent AS parent,
    e.it.table_name AS table_name,
    toBool(e.details[indexOf(e.arms.strategy, table_name)].serves = s.strategy) AS serving,
    e.it.route AS route,
    e.it.context AS context,
    e.it.strategy AS strategy,
    e.it.share AS share,
    e.it.runs AS runs,
    e.it.success_rate AS success_rate,
    e.it.cost_usd AS cost_usd,
    e.baseline AS baseline,
    e.it.baseline_runs AS baseline_runs,
    e.it.baseline_success_rate AS baseline_success_rate,
    e.it.baseline_cost_usd AS baseline_cost_usd,
    e.it.saved_per_1000_usd AS saved_per_1000_usd,
    saved_per_1000_usd * p.runs_served / 1000 AS saved_usd
FROM (
    SELECT agent, slot, experiment, parent, baseline, arms, details, arrayJoin(routes) AS it FROM report_experiment
) AS e
LEFT ANY JOIN (SELECT agent, key, strategy FROM report_strategy) AS s ON s.agent = e.agent AND s.key = e.slot
LEFT ANY JOIN (
    SELECT agent, experiment, strategy, runs_served FROM report_proposal WHERE status = 'applied'
) AS p ON p.agent = e.agent AND p.experiment = e.experiment AND p.strategy = e.it.table_name
