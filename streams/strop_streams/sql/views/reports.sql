-- The learners' current rows as JSON. Each learner's view picks its kind and gives the fields their types.
SELECT kind, agent, key, place, body
FROM report_rows FINAL
WHERE body != '' AND kind != 'pruned'
