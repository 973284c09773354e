-- The offsets of the first and the last run in each partition of the log.
SELECT log_partition, min(log_offset) AS first_offset, max(log_offset) AS last_offset
FROM run_rows
GROUP BY log_partition
