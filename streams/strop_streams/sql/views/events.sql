-- Every accepted event other than a run.
SELECT
    agent,
    place,
    type,
    event_id,
    JSONExtract(body, 'by', 'Nullable(String)') AS operator,
    coalesce(timestamp, logged_at) AS time,
    body
FROM event_rows FINAL
