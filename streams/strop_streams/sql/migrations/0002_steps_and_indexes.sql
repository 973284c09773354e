ALTER TABLE run_rows
    ADD COLUMN IF NOT EXISTS scores Map(String, Float64),
    ADD COLUMN IF NOT EXISTS cost_estimated Bool,
    ADD COLUMN IF NOT EXISTS trace_id Nullable(String),
    ADD COLUMN IF NOT EXISTS failed_steps Array(Tuple(tool String, error String));

ALTER TABLE event_rows ADD COLUMN IF NOT EXISTS score_name String MATERIALIZED JSONExtractString(body, 'name');

-- A merged part is on disk before those that it replaces go, so they need not be kept, erased text included.
ALTER TABLE run_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE event_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE rejection_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE decision_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE report_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;

ALTER TABLE snapshot_rows MODIFY SETTING old_parts_lifetime = 0, min_rows_to_fsync_after_merge = 1;
