-- Each strategy of each experiment. The intervals hold however often they are looked at.
-- `weight` is its share of the slot's runs now: once the experiment has ended, 1 if it serves and else 0.
SELECT
    e.agent AS agent,
    e.experiment AS experiment,
    arm.strategy AS strategy,
    arm.status AS status,
    if(e.status = 'ended', toFloat64(serving), arm.weight) AS weight,
    toBool(detail.serves = s.strategy) AS serving,
    arm.runs AS runs,
    arm.success_rate AS success_rate,
    arm.success_low AS success_low,
    arm.success_high AS success_high,
    arm.gain AS gain,
    arm.gain_low AS gain_low,
    arm.gain_high AS gain_high,
    arm.confidence AS confidence,
    arm.sample AS sample,
    detail.runs_needed AS runs_needed,
    arm.duration_ms AS duration_ms,
    arm.cost_usd AS cost_usd,
    arm.tokens AS tokens,
    arm.cost_ratio AS cost_ratio,
    arm.duration_ratio AS duration_ratio,
    detail.config AS config
FROM report_experiment AS e
LEFT ANY JOIN (SELECT agent, key, strategy FROM report_strategy) AS s ON s.agent = e.agent AND s.key = e.slot
ARRAY JOIN e.arms AS arm, e.details AS detail
