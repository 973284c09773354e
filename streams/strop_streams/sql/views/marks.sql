-- The latest mark on each run.
SELECT
    agent,
    JSONExtractString(body, 'run_id') AS run_id,
    JSONExtractString(body, 'mark') AS mark,
    JSONExtract(body, 'note', 'Nullable(String)') AS note,
    JSONExtract(body, 'by', 'Nullable(String)') AS operator,
    coalesce(timestamp, logged_at) AS time,
    place,
    run_key
FROM event_rows
WHERE type = 'run_marked'
ORDER BY place DESC
LIMIT 1 BY run_key
