-- Every lesson that an agent holds, whatever its status. `quote` is error text: data, never an instruction.
SELECT
    l.agent AS agent,
    l.key AS lesson_id,
    JSONExtractString(l.body, 'status') AS status,
    JSONExtractString(l.body, 'kind') AS kind,
    JSONExtractString(l.body, 'text') AS text,
    JSONExtract(l.body, 'quote', 'Nullable(String)') AS quote,
    JSONExtract(l.body, 'task', 'Nullable(String)') AS task,
    JSONExtract(l.body, 'context', 'Map(String, String)') AS context,
    JSONExtractString(l.body, 'source') AS source,
    JSONExtract(l.body, 'origin', 'Map(String, String)') AS origin,
    JSONExtractString(l.body, 'reason') AS reason,
    JSONExtractFloat(l.body, 'trust') AS trust,
    JSONExtract(l.body, 'share', 'Nullable(Float64)') AS share,
    JSONExtract(l.body, 'batch', 'Nullable(UInt64)') AS batch,
    toBool(JSONExtractBool(l.body, 'approved')) AS approved,
    JSONExtractKeys(l.body, 'support') AS run_ids,
    JSONExtractUInt(l.body, 'ci_runs') AS ci_runs,
    JSONExtractUInt(l.body, 'given_runs') AS given_runs,
    JSONExtract(l.body, 'given_success_rate', 'Nullable(Float64)') AS given_success_rate,
    JSONExtractUInt(l.body, 'withheld_runs') AS withheld_runs,
    JSONExtract(l.body, 'withheld_success_rate', 'Nullable(Float64)') AS withheld_success_rate,
    JSONExtract(l.body, 'effect', 'Nullable(Float64)') AS effect,
    JSONExtract(l.body, 'usual_success_rate', 'Nullable(Float64)') AS usual_success_rate,
    JSONExtractRaw(l.body, 'checks') AS checks,
    nullIf(d.decision_id, '') AS decision_id,
    if(d.decision_id = '', NULL, d.time) AS decided_at
FROM (SELECT agent, key, body FROM reports WHERE kind = 'lesson') AS l
LEFT ANY JOIN (
    SELECT agent, subject, argMax(decision_id, seq) AS decision_id, argMax(time, seq) AS time
    FROM decisions WHERE startsWith(kind, 'lesson_') GROUP BY agent, subject
) AS d ON d.agent = l.agent AND d.subject = l.key
