-- For each agent that has had labels: who judges its tasks, and how the model and the rules did on unseen labels.
SELECT
    agent,
    JSONExtractString(body, 'judge') AS judge,
    JSONExtractUInt(body, 'labels') AS labels,
    JSONExtractUInt(body, 'validated_labels') AS validated_labels,
    JSONExtractUInt(body, 'flaky_labels') AS flaky_labels,
    JSONExtractFloat(body, 'model_accuracy') AS model_accuracy,
    JSONExtractFloat(body, 'rules_accuracy') AS rules_accuracy
FROM reports
WHERE kind = 'flaky_model'
