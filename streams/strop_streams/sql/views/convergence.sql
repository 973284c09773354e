-- Each revision against the one before it. Within an agent, `number` gives the order.
SELECT
    agent,
    JSONExtractUInt(body, 'number') AS number,
    JSONExtractString(body, 'revision') AS revision,
    JSONExtractString(body, 'previous') AS previous,
    JSONExtractUInt(body, 'tasks') AS tasks,
    JSONExtractUInt(body, 'fixes') AS fixes,
    JSONExtractUInt(body, 'regressions') AS regressions,
    fixes / nullIf(regressions, 0) AS ratio,
    JSONExtractUInt(body, 'within_noise') AS within_noise,
    JSONExtract(body, 'noise', 'Nullable(Float64)') AS noise,
    JSONExtract(body, 'success_before', 'Nullable(Float64)') AS success_before,
    JSONExtract(body, 'success_after', 'Nullable(Float64)') AS success_after,
    JSONExtractFloat(body, 'z') AS z,
    JSONExtractString(body, 'reading') AS reading,
    JSONExtractString(body, 'advice') AS advice,
    JSONExtract(body, 'change_kind', 'Nullable(String)') AS change_kind,
    JSONExtract(body, 'change_target', 'Nullable(String)') AS change_target,
    JSONExtract(body, 'fixed', 'Array(String)') AS fixed,
    JSONExtract(body, 'regressed', 'Array(String)') AS regressed
FROM reports
WHERE kind = 'convergence'
