-- Rows are keyed by their position in the log. A repeat after a crash replaces itself, and since parts arrive in key
-- order and hardly overlap, FINAL costs the views almost nothing.
CREATE TABLE IF NOT EXISTS run_rows (
    log_partition UInt16,
    log_offset UInt64 CODEC(Delta, LZ4),
    logged_at DateTime64(3, 'UTC') CODEC(Delta, LZ4),
    place UInt64,
    pattern_id LowCardinality(Nullable(String)),
    cause LowCardinality(Nullable(String)),
    agent LowCardinality(String),
    success Bool,
    run_id String,
    task Nullable(String),
    strategy LowCardinality(Nullable(String)),
    slot LowCardinality(Nullable(String)),
    experiment LowCardinality(Nullable(String)),
    weights Map(String, Float64),
    sticky_key Nullable(String),
    other_slots Array(Tuple(
        slot String, strategy String, experiment Nullable(String), weights Map(String, Float64),
        sticky_key Nullable(String)
    )),
    score Nullable(Float64),
    duration_ms Nullable(Float64),
    cost_usd Nullable(Float64),
    tokens Nullable(Int64),
    error Nullable(String),
    revision LowCardinality(Nullable(String)),
    source LowCardinality(Nullable(String)),
    timestamp Nullable(DateTime64(6, 'UTC')),
    context Map(String, String),
    lessons Array(String),
    withheld_lessons Array(String),
    run_key UInt64 MATERIALIZED xxh3(concat(agent, '\0', run_id)) CODEC(NONE),
    time DateTime64(3, 'UTC') MATERIALIZED coalesce(toDateTime64(timestamp, 3, 'UTC'), logged_at) CODEC(Delta, LZ4),
    INDEX by_time time TYPE minmax GRANULARITY 1
) ENGINE = ReplacingMergeTree PARTITION BY log_partition ORDER BY (log_partition, log_offset)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS event_rows (
    log_partition UInt16,
    log_offset UInt64,
    logged_at DateTime64(3, 'UTC'),
    place UInt64,
    agent LowCardinality(String),
    type LowCardinality(String),
    event_id String,
    timestamp Nullable(DateTime64(6, 'UTC')),
    body String,
    event_key UInt64 MATERIALIZED xxh3(concat(agent, '\0', type, '\0', event_id)),
    run_key UInt64 MATERIALIZED xxh3(concat(agent, '\0', JSONExtractString(body, 'run_id'))),
    score Nullable(Float64) MATERIALIZED JSONExtract(body, 'score', 'Nullable(Float64)')
) ENGINE = ReplacingMergeTree ORDER BY (type, log_partition, log_offset)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS rejection_rows (
    log_partition UInt16,
    log_offset UInt64,
    logged_at DateTime64(3, 'UTC'),
    agent String,
    type LowCardinality(String),
    event_id String,
    origin String,
    cause String,
    raw String,
    event_key UInt64 MATERIALIZED xxh3(concat(agent, '\0', type, '\0', event_id))
) ENGINE = ReplacingMergeTree ORDER BY (log_partition, log_offset)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS decision_rows (
    decision_id String,
    agent LowCardinality(String),
    seq UInt64,
    place UInt64,
    kind LowCardinality(String),
    subject String,
    summary String,
    slot Nullable(String),
    strategy Nullable(String),
    experiment Nullable(String),
    task Nullable(String),
    run_id Nullable(String),
    confidence Nullable(Float64),
    timestamp Nullable(DateTime64(6, 'UTC')),
    evidence String,
    logged_at DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree ORDER BY (agent, seq)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- Every learner's current rows, as JSON. An empty body removes the row.
CREATE TABLE IF NOT EXISTS report_rows (
    kind LowCardinality(String),
    agent String,
    key String,
    place UInt64,
    body String
) ENGINE = ReplacingMergeTree(place) ORDER BY (kind, agent, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- One row for each agent's state, and one with no agent for the partition's manifest.
CREATE TABLE IF NOT EXISTS snapshot_rows (
    version String,
    log_partition UInt16,
    agent String,
    log_offset UInt64,
    state String CODEC(NONE)
) ENGINE = ReplacingMergeTree(log_offset) ORDER BY (version, log_partition, agent)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, index_granularity = 256, old_parts_lifetime = 10;
