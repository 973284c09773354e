-- Every finished erasure: a row for each agent's runs, and one with no agent for rejected input.
SELECT
    agent,
    operator,
    time,
    JSONExtractString(body, 'selector') AS selector,
    JSONExtractUInt(body, 'runs') AS runs,
    JSONExtractUInt(body, 'rejected') AS rejected,
    JSONExtract(body, 'note', 'Nullable(String)') AS note
FROM events
WHERE type = 'runs_erased'
