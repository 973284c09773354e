-- Each strategy's figures as they stood when its experiment had `experiment_runs` runs.
SELECT
    agent,
    experiment,
    arm.strategy AS strategy,
    arm.status AS status,
    arm.weight AS weight,
    arm.runs AS runs,
    arm.success_rate AS success_rate,
    arm.success_low AS success_low,
    arm.success_high AS success_high,
    arm.gain AS gain,
    arm.gain_low AS gain_low,
    arm.gain_high AS gain_high,
    arm.confidence AS confidence,
    arm.cost_ratio AS cost_ratio,
    point.runs AS experiment_runs,
    timestamp
FROM report_experiment_history AS point
ARRAY JOIN arms AS arm
