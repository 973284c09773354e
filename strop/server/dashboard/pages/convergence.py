"""Whether revisions still fix more than they break: each agent's latest reading, or one agent's revisions."""

from strop.app.revisions import Loop, compare_sides, list_convergence
from strop.formats import Row, one_line
from strop.server.dashboard.charts import Chart, Series
from strop.server.dashboard.visit import Visit

_REVISIONS, _MOST_REVISIONS = 25, 10_000


def convergence(visit: Visit) -> Row:
    count = _MOST_REVISIONS if visit.text("show") == "all" else _REVISIONS
    loops = visit.listing(list_convergence, visit.filters(list_convergence, "agent") | {"revisions": count})
    only = loops.rows[0] if loops.total == 1 else None
    return {"loops": loops, "only": only, "charts": _charts(only) if only else []}


def comparison(visit: Visit) -> Row:
    sides = {side: visit.text(side) for side in ("before", "after")}
    return {"it": visit.ask(compare_sides, agent=visit.agent or None, by="revision", **sides)}


def _charts(loop: Loop) -> list[Chart]:
    steps = loop.revisions
    names = [one_line(name, 40) for name in (steps[0].previous, *(step.revision for step in steps))]
    changes = [
        Series("Better", [None, *(step.better for step in steps)], "good", "bars"),
        Series("Worse", [None, *(-step.worse for step in steps)], "bad", "bars"),
    ]
    success = [Series("Success", [steps[0].success_before, *(step.success_after for step in steps)], shape="area")]
    numbers = list(range(len(names)))
    charts = [
        Chart("Tasks that moved", "count", "Revision", numbers, names, changes, axis="names"),
        Chart("Success on shared tasks", "percent", "Revision", numbers, names, success, axis="names"),
    ]
    return [chart for chart in charts if chart.has_values()]
