-- Sums of the runs that retention has removed.
SELECT
    agent, first_place, last_place,
    fromUnixTimestamp64Milli(first_ms, 'UTC') AS first_time, fromUnixTimestamp64Milli(last_ms, 'UTC') AS last_time,
    runs, passes, timed, duration_ms, priced, cost_usd, scored, score, failures
FROM report_pruned
