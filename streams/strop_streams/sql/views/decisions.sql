-- Every decision. Within an agent, `seq` gives the order.
SELECT
    decision_id, agent, seq, kind, subject, summary, slot, strategy, experiment, task, run_id, confidence, evidence,
    place, timestamp, coalesce(timestamp, logged_at) AS time, logged_at
FROM decision_rows FINAL
