ALTER TABLE run_rows
    ADD COLUMN IF NOT EXISTS scores Map(String, Float64),
    ADD COLUMN IF NOT EXISTS cost_estimated Bool,
    ADD COLUMN IF NOT EXISTS trace_id Nullable(String),
    ADD COLUMN IF NOT EXISTS failed_steps Array(Tuple(tool String, error String));

ALTER TABLE event_rows ADD COLUMN IF NOT EXISTS score_name String MATERIALIZED JSONExtractString(body, 'name');
