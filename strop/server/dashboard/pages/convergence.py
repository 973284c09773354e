"""Whether revisions still fix more than they break: each agent's latest reading, or one agent's revisions."""

from strop.formats import Row, one_line
from strop.server.dashboard.charts import Chart, Series
from strop.server.dashboard.visit import Visit

_LOOPS = """
SELECT agent, count() AS revisions, sum(fixes) AS all_fixes, sum(regressions) AS all_regressions,
    argMax(revision, number) AS latest_revision, argMax(reading, (reading != 'unknown', number)) AS latest_reading,
    argMax(advice, (reading != 'unknown', number)) AS latest_advice,
    arrayMap(it -> it.2, arraySlice(arraySort(groupArray((number, success_after))), -24)) AS rates
FROM convergence WHERE {where} GROUP BY agent
"""
_REVISIONS = "SELECT * FROM convergence WHERE agent = {agent:String}"


def convergence(visit: Visit) -> Row:
    where, values = visit.where("agent")
    loops = visit.listing(_LOOPS.format(where=where), values, "revisions DESC, agent")
    if loops.total != 1:
        return {"loops": loops, "loop_of_agent": None}
    (loop,) = loops
    revisions = visit.listing(_REVISIONS, {"agent": loop["agent"]}, "number DESC")
    rows = revisions.rows[::-1]
    numbers, names = [row["number"] for row in rows], [one_line(row["revision"], 40) for row in rows]
    changes = [
        Series("Fixed", [row["fixes"] for row in rows], "good", "bars"),
        Series("Regressed", [-row["regressions"] for row in rows], "bad", "bars"),
    ]
    success = [Series("Success", [row["success_after"] for row in rows], shape="area")]
    charts = [
        Chart("Tasks fixed and regressed", "count", "Revision", numbers, names, changes, is_named=True),
        Chart("Success on shared tasks", "percent", "Revision", numbers, names, success, is_named=True),
    ]
    return {"loop_of_agent": loop, "revisions": revisions, "charts": [chart for chart in charts if chart.has_values()]}
