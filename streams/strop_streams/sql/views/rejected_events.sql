-- Every event that was not accepted, with its cause and its redacted bytes. `problem` is the cause without the values
-- that it quotes, so that rows with the same fault group together.
SELECT
    origin,
    cause,
    replaceRegexpAll(
        replaceRegexpOne(
            replaceRegexpAll(cause, ', got .*?(; [\\w.]+(?::| is )|$)', '\\1'),
            '(\\w): (?:[\'"\\[{].*[\'"\\]}…]|[-\\d.e+]+|True|False) (is|may|has|does) ', '\\1: … \\2 '
        ),
        '(column|line|has|so) [\\d,]+', '\\1 …'
    ) AS problem,
    raw,
    agent,
    event_id,
    logged_at AS time,
    log_partition,
    log_offset
FROM rejection_rows FINAL
