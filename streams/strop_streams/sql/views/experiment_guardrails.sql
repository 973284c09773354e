-- Each bound on each challenger: the policy's on cost and duration, and the operator's own limits.
SELECT
    agent,
    experiment,
    it.strategy AS strategy,
    it.measure AS measure,
    it.bound AS bound,
    it.value AS value,
    it.baseline AS baseline_value,
    it.ratio AS ratio,
    it.verdict AS verdict
FROM report_experiment
ARRAY JOIN guardrails AS it
