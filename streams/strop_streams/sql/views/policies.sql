-- Each known agent's policy in force, as JSON.
SELECT agent, body AS policy
FROM reports
WHERE kind = 'policy'
