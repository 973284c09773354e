-- The strategies of each slot's latest 1,000 ordinary runs, the most used first.
SELECT agent, key AS slot, in_use FROM report_traffic
