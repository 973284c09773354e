-- For each agent that has had labels: who judges its tests, and how the model and the rules did on unseen labels.
SELECT agent, judge, labels, validated_labels, flaky_labels, model_accuracy, rules_accuracy FROM report_flaky_model
