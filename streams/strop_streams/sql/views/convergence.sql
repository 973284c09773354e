-- Each revision against the one that was running before it. Within an agent, `number` gives the order.
SELECT
    agent, number, revision, previous, returned_to, tasks, better, worse, fixes, regressions,
    fixes / nullIf(regressions, 0) AS ratio, within_noise, noise, success_before, success_after, z, p_value, reading,
    advice, change_kind, change_target, fixed, regressed, rerun
FROM report_convergence
