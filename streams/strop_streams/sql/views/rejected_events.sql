-- Every event that was not accepted, with its cause and its redacted bytes.
SELECT origin, cause, raw, agent, event_id, logged_at AS time, log_partition, log_offset
FROM rejection_rows FINAL
