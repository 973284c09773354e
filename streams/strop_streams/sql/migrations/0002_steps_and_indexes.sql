-- A merged part is on disk before those that it replaces go, so they need not be kept, erased text included.
ALTER TABLE run_rows
    ADD COLUMN IF NOT EXISTS scores Map(String, Float64),
    ADD COLUMN IF NOT EXISTS cost_estimated Bool,
    ADD COLUMN IF NOT EXISTS trace_id Nullable(String),
    ADD COLUMN IF NOT EXISTS failed_steps Array(Tuple(tool String, error String)),
    ADD COLUMN IF NOT EXISTS block UInt64
        MATERIALIZED bitShiftLeft(toUInt64(log_partition), 47) + intDiv(log_offset, 131072),
    ADD INDEX IF NOT EXISTS by_block block TYPE set(8) GRANULARITY 1,
    MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE event_rows
    ADD COLUMN IF NOT EXISTS score_name String MATERIALIZED JSONExtractString(body, 'name'),
    MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE rejection_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE decision_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE report_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE snapshot_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

-- Sums of `run_facts` for whole blocks of the log. Only `run_totals` reads them: see rollups.py.
-- The newest come first, which makes finding each test's last runs four times as quick.
CREATE TABLE IF NOT EXISTS rollup_rows (
    grain LowCardinality(String),
    version UInt64,
    row_key UInt32 CODEC(Delta, ZSTD),
    block UInt64,
    agent LowCardinality(String),
    task LowCardinality(Nullable(String)),
    job LowCardinality(String),
    is_ci Bool,
    slot LowCardinality(String),
    strategy LowCardinality(Nullable(String)),
    experiment LowCardinality(Nullable(String)),
    weights Map(String, Float64),
    sticky_key Nullable(String),
    other_slots Array(Tuple(
        slot String, strategy String, experiment Nullable(String), weights Map(String, Float64),
        sticky_key Nullable(String)
    )),
    revision LowCardinality(Nullable(String)),
    source LowCardinality(Nullable(String)),
    pattern_id LowCardinality(Nullable(String)),
    cause LowCardinality(Nullable(String)),
    failed_tools Array(String),
    lessons Array(String),
    withheld_lessons Array(String),
    runs UInt32,
    passes UInt32,
    first_place UInt64,
    last_place UInt64,
    first_time DateTime64(3, 'UTC'),
    last_time DateTime64(3, 'UTC'),
    timed UInt32,
    duration_ms Float64,
    priced UInt32,
    cost_usd Float64,
    scored UInt32,
    score Float64,
    outcomes Array(Int64) CODEC(T64, LZ4)
) ENGINE = ReplacingMergeTree(version) ORDER BY (grain, agent, bitNot(block), row_key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;
