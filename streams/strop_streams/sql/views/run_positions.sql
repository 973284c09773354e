-- Where each run lies in the log, for finding a stretch of `runs` quickly. After a crash, a row may repeat for a while.
SELECT agent, place, log_partition, log_offset, time
FROM run_rows
