-- Each strategy's figures as they stood when its experiment had `experiment_runs` runs.
SELECT
    * EXCEPT (kind, body, arm),
    JSONExtractUInt(body, 'runs') AS experiment_runs,
    parseDateTime64BestEffortOrNull(JSONExtractString(body, 'timestamp'), 3, 'UTC') AS timestamp
FROM arm_reports
WHERE kind = 'experiment_history'
