-- Where each run lies in the log, for finding a stretch of `runs` quickly. After a crash, a row may repeat for a while.
SELECT agent, place, log_partition, log_offset
FROM run_rows
