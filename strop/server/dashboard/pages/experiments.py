"""The list of experiments, and one in detail."""

from strop.app.core import together
from strop.app.decisions import list_decisions
from strop.app.experiments import (
    ExperimentDetail,
    HistoryPoint,
    Point,
    get_experiment,
    get_experiment_history,
    list_experiments,
)
from strop.formats import Row
from strop.server.dashboard.charts import Chart, Series
from strop.server.dashboard.visit import Visit

_COLOURS = 6
_MOST_POINTS = 200
_DECISIONS = 8


def experiments(visit: Visit) -> Row:
    return {"experiments": visit.listing(list_experiments, visit.filters(list_experiments, "agent", "q", "status"))}


def experiment(visit: Visit) -> Row:
    which = {"agent": visit.agent or None, "experiment": visit.text("name")}
    data = together(
        experiment=lambda: visit.ask(get_experiment, **which),
        history=lambda: visit.ask(get_experiment_history, **which),
        decisions=lambda: visit.listing(list_decisions, which, size=_DECISIONS),
    )
    found: ExperimentDetail = data["experiment"]
    challengers = [name for name in found.strategies if name != found.baseline]
    tones = {name: f"series-{at % _COLOURS}" for at, name in enumerate(challengers)}
    return data | {"tones": tones, "charts": _charts(found, data["history"], tones)}


def _charts(experiment: ExperimentDetail, history: list[HistoryPoint], tones: dict[str, str]) -> list[Chart]:
    figures: dict[tuple[int, str], Point] = {(it.experiment_runs, it.strategy): it for it in history}
    figures |= {(experiment.runs, arm.strategy): arm for arm in experiment.arms}
    runs = sorted({count for count, _ in figures})
    runs = runs[:: -(len(runs) // _MOST_POINTS + 1)][::-1]
    dates = {it.experiment_runs: f", {it.timestamp:%d %b %Y, %H:%M}" for it in history if it.timestamp}
    names = [f"After {count:,} runs{dates.get(count, '')}" for count in runs]

    def over_time(strategy: str, field: str) -> list[float | None]:
        return [getattr(figures.get((count, strategy)), field, None) for count in runs]

    confidence = [Series(name, over_time(name, "confidence"), tone) for name, tone in tones.items()]
    gain = [
        Series(name, over_time(name, "gain"), tone, "line", over_time(name, "gain_low"), over_time(name, "gain_high"))
        for name, tone in tones.items()
    ]
    needed = next((it.threshold for it in experiment.checks if it.name == "success_not_worse"), None)
    charts = (
        Chart("Confidence of a win", "percent", "Runs", runs, names, confidence).rule("Needed", needed),
        Chart("Gain over the baseline", "points", "Runs", runs, names, gain).rule("No gain", 0),
    )
    return [chart for chart in charts if chart.has_values()]
