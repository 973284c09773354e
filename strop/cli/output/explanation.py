"""Why a decision was made, in the terminal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from strop.app.explain import Explanation, Related
from strop.app.explain.runs import CitedRun, Totals
from strop.app.explain.settings import Setting
from strop.app.explain.thresholds import Threshold
from strop.cli.terminal import print_table, say
from strop.formats import counted, dollars, duration, in_words, one_line, percent

# For each heading, the field and how it reads.
Columns = dict[str, tuple[str, Callable[[Any], str]]]
_ARM_COLUMNS: Columns = {
    "Strategy": ("strategy", in_words),
    "Status": ("status", in_words),
    "Runs": ("runs", in_words),
    "Success": ("success_rate", percent),
    "At least": ("success_low", percent),
    "At most": ("success_high", percent),
    "Duration": ("duration_ms", duration),
    "Cost": ("cost_usd", dollars),
}
_GUARDRAIL_COLUMNS: Columns = {
    name.capitalize(): (name, in_words) for name in ("strategy", "measure", "bound", "value", "baseline", "verdict")
}
_ROUTE_COLUMNS: Columns = {
    "Context": ("context", in_words),
    "Strategy": ("strategy", in_words),
    "Share": ("share", percent),
    "Runs": ("runs", in_words),
    "Success": ("success_rate", percent),
    "Baseline's success": ("baseline_success_rate", percent),
    "Cost": ("cost_usd", dollars),
    "Baseline's cost": ("baseline_cost_usd", dollars),
    "Saved per 1,000": ("saved_per_1000_usd", dollars),
}


def print_explanation(found: Explanation) -> None:
    _print_opening(found)
    if found.thresholds:
        _print_thresholds(found.thresholds)
    _print_figures(found.arms, _ARM_COLUMNS)
    _print_figures(found.guardrails, _GUARDRAIL_COLUMNS)
    _print_figures(found.routes, _ROUTE_COLUMNS)
    _print_section("Evidence", [f"{one_line(it.label)}: {one_line(it.text, 300)}" for it in found.details])
    _print_section("Policy in force", list(_policy(found.policy)))
    behind, since = [], []
    if runs := found.runs:
        errors = [f"{it.runs:,} failed like: {one_line(it.example or it.pattern_id, 160)}" for it in runs.errors]
        behind = [_totals(runs.behind), *errors, *(f"  {_run(it)}" for it in runs.latest)] if runs.behind.runs else []
        since = [f"Since then: {_totals(runs.since)}"]
    _print_section("Runs behind it", behind)
    _print_section("What led to it", list(map(_related, found.before)))
    _print_section("What happened next", since + (list(map(_related, found.after)) or ["No later decision about it."]))
    say(f"\nTo check it against the log: strop replay --verify --until {found.decision['decision_id']}")


def _print_opening(found: Explanation) -> None:
    row, event = found.decision, found.event
    say(f"{row['kind']}: {one_line(row['summary'], 1_000)}")
    cause = f"run {one_line(row['run_id'] or '')}"
    if event:
        cause = f"a {event.type} event" + (f" from {one_line(event.operator)}" if event.operator else "")
    agent, time = one_line(row["agent"]), _when(datetime.fromisoformat(row["time"]))
    say(f"Decision {row['decision_id']}, number {row['seq']:,} of agent {agent}, at {time}.")
    say(f"Made on {cause}, the agent's event {row['place']:,}, under rules version {found.rules_version}.")


def _print_thresholds(thresholds: Sequence[Threshold]) -> None:
    rows = [
        (
            it.meaning,
            in_words(it.value),
            in_words(it.threshold) if it.relation == "is" else f"{it.relation} {in_words(it.threshold)}",
            None if it.margin is None else f"{'+' * (it.margin >= 0)}{in_words(it.margin)}",
            "yes" if it.passed else "NO",
        )
        for it in thresholds
    ]
    say()
    print_table(("Threshold", "Value", "Needs", "Margin", "Met"), rows)


def _print_figures(rows: Sequence[Mapping[str, Any]], columns: Columns) -> None:
    if rows:
        say()
        print_table(list(columns), [[shown(row.get(name)) for name, shown in columns.values()] for row in rows])


def _print_section(title: str, lines: Sequence[str]) -> None:
    if lines:
        say(f"\n{title}")
    for line in lines:
        say(f"  {line}")


def _policy(settings: Sequence[Setting]) -> Iterator[str]:
    relevant = [setting for setting in settings if setting.is_relevant]
    for it in relevant:
        if it.set_at:
            who = one_line(it.set_by) if it.set_by else "an operator who gave no name"
            yield f"{it.name} = {one_line(in_words(it.value))}, set by {who} at {_when(it.set_at)}"
    if defaults := [f"{it.name} = {in_words(it.value)}" for it in relevant if not it.set_at]:
        yield f"By default: {', '.join(defaults)}"


def _totals(totals: Totals) -> str:
    parts = [f"{counted(totals.runs, 'run')} {one_line(totals.scope, 200)}"]
    if totals.first and totals.last:
        parts.append(f"{percent(totals.successes / totals.runs)} successful")
        means = (
            ("score", totals.score, in_words),
            ("duration", totals.duration_ms, duration),
            ("cost", totals.cost_usd, dollars),
        )
        parts += [f"mean {name} {shown(mean)}" for name, mean, shown in means if mean is not None]
        parts.append(f"{_when(totals.first)} to {_when(totals.last)}")
    return ", ".join(parts)


def _run(run: CitedRun) -> str:
    outcome = ("passed" if run.success else "failed") + (f" (marked {run.mark})" if run.mark else "")
    return "  ".join(one_line(cell, 60) for cell in (run.run_id, outcome, run.strategy, run.task, run.error) if cell)


def _related(it: Related) -> str:
    return f"{it.decision_id[:10]}  {_when(it.time)}  {it.kind}: {one_line(it.summary, 140)}"


def _when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"
