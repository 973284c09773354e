-- Where in the log each agent's runs lie, in blocks of 16,384 offsets. A repeated row changes no least or greatest value.
SELECT
    agent, log_partition, min(log_offset) AS first_offset, max(log_offset) AS last_offset, max(place) AS last_place
FROM run_rows
GROUP BY agent, log_partition, intDiv(log_offset, 16384)
