"""The list of experiments, and one in detail."""

from strop.experiments import lookup
from strop.experiments.display import progress
from strop.explanation.thresholds import thresholds_of
from strop.formats import Row
from strop.server.dashboard.charts import Chart, Series
from strop.server.dashboard.visit import Visit, first_of, together
from strop.server.dashboard.window import window_of

_COLOURS = 6
_MOST_POINTS = 200
_DECISIONS = 8

_LIST = """
SELECT agent, experiment, slot, status, result, baseline, leader, confidence, runs, runs_needed, started_at, seq
FROM experiments WHERE {where}
"""
_ONE = "agent = {agent:String} AND experiment = {experiment:String}"
_LEADERS = """
SELECT agent, experiment, strategy, gain, gain_low, gain_high FROM experiment_arms
WHERE agent IN {agents:Array(String)} AND experiment IN {experiments:Array(String)}
"""
_HISTORY = f"""
SELECT experiment_runs, strategy, confidence, gain, gain_low, gain_high FROM experiment_history WHERE {_ONE}
ORDER BY experiment_runs
"""
_END = f"SELECT maxOrNull(place) AS place FROM decisions WHERE {_ONE} AND kind = 'experiment_ended'"
_ITS_DECISIONS = f"""
SELECT decision_id, agent, seq, kind, summary, time FROM decisions WHERE {_ONE} AND kind != 'weights_refreshed'
"""


def experiments(visit: Visit) -> Row:
    where, values = visit.where("agent", "status", searched="experiment leader baseline")
    order = "indexOf(['held', 'won', 'running', 'ended'], status), started_at DESC, agent, seq DESC"
    listing = visit.listing(_LIST.format(where=where), values, order)
    names = {f"{column}s": [row[column] for row in listing] for column in ("agent", "experiment")}
    arms = {(it["agent"], it["experiment"], it["strategy"]): it for it in visit.store.query(_LEADERS, **names)}
    for row in listing:
        row["arm"] = arms.get((row["agent"], row["experiment"], row["leader"]))
    return {"experiments": listing}


def experiment(visit: Visit) -> Row:
    which = {"agent": visit.agent, "experiment": visit.text("name")}
    named = lookup.experiments_named(visit.store, which["experiment"], visit.agent)
    missing = f"The agent “{visit.agent}” has no experiment named “{which['experiment']}”."
    row = first_of([it for it in named if it["agent"] == visit.agent], missing)
    found = together(
        lambda: _patterns(visit, row),
        lambda: {part: lookup.part_of(visit.store, row, part) for part in ("arms", "proposals")},
        lambda: {"history": visit.store.query(_HISTORY, **which)},
        lambda: {"decisions": visit.listing(_ITS_DECISIONS, which, "seq DESC", size=_DECISIONS)},
    )
    row |= {part: found.pop(part) for part in lookup.PARTS}
    checks = thresholds_of({"kind": ""}, {"checks": row["checks"]})
    needed = next((check.threshold for check in checks if check.name == "score_better"), None)
    for at, arm in enumerate(row["arms"]):
        arm["tone"] = "muted" if arm["strategy"] == row["baseline"] else f"series-{max(0, at - 1) % _COLOURS}"
    return found | {
        "experiment": row,
        "progress": progress(row),
        "checks": checks,
        "charts": _charts(row, found["history"], needed),
    }


def _patterns(visit: Visit, experiment: Row) -> Row:
    (end,) = visit.store.query(_END, agent=experiment["agent"], experiment=experiment["experiment"])
    window = window_of(visit, visit.agent, end["place"], after=0.1)
    patterns = lookup.part_of(window.as_store(), experiment, "patterns")
    return {"patterns": patterns, "end_place": end["place"], "window": window}


def _charts(experiment: Row, history: list[Row], needed: float | None) -> list[Chart]:
    figures = {(row["experiment_runs"], row["strategy"]): row for row in history}
    figures |= {(experiment["runs"], arm["strategy"]): arm for arm in experiment["arms"]}
    runs = sorted({count for count, _ in figures})
    runs = runs[:: -(len(runs) // _MOST_POINTS + 1)][::-1]
    names = [f"After {count:,} runs" for count in runs]
    challengers = [arm for arm in experiment["arms"] if arm["strategy"] != experiment["baseline"]]

    def over_time(arm: Row, column: str) -> list[float | None]:
        return [figures.get((count, arm["strategy"]), {}).get(column) for count in runs]

    confidence = [Series(arm["strategy"], over_time(arm, "confidence"), arm["tone"]) for arm in challengers]
    gain = [
        Series(
            it["strategy"],
            over_time(it, "gain"),
            it["tone"],
            "line",
            over_time(it, "gain_low"),
            over_time(it, "gain_high"),
        )
        for it in challengers
    ]
    charts = (
        Chart("Confidence of a win", "percent", "Runs", runs, names, confidence).rule("Needed", needed),
        Chart("Gain over the baseline", "points", "Runs", runs, names, gain).rule("No gain", 0),
    )
    return [chart for chart in charts if chart.has_values()]
