"""`strop explain`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, print_table, say
from strop.formats import counted, dollars, duration, in_words, one_line, percent
from strop.stores import current_store

if TYPE_CHECKING:
    from strop.explanation import Explanation
    from strop.explanation.runs import Totals
    from strop.explanation.settings import Setting
    from strop.explanation.thresholds import Threshold

app = typer.Typer()


@app.command()
def explain(
    decision: Annotated[str, typer.Argument(help="A decision's id, or enough of its start to be unique.")],
    as_json: AsJson = False,
) -> None:
    """Say why a decision was made. Shows its evidence, thresholds, policy and runs, and what happened next."""
    from strop import explanation

    with current_store() as store:
        found = explanation.explain(store, decision)
    if as_json:
        print_json(asdict(found))
    else:
        print_explanation(found)


def print_explanation(found: "Explanation") -> None:
    _print_opening(found)
    if found.thresholds:
        _print_thresholds(found.thresholds)
    if found.arms:
        _print_arms(found.arms)
    _print_section("Evidence", list(_facts(found.facts)))
    _print_section("Policy in force", list(_policy(found.policy)))
    behind, since = [], []
    if runs := found.runs:
        behind = [_totals(runs.behind), *(f"  {_run(run)}" for run in runs.latest)] if runs.behind.runs else []
        since = [f"Since then: {_totals(runs.since)}"]
    _print_section("Runs behind it", behind)
    _print_section("What led to it", list(map(_related, found.before)))
    _print_section("What happened next", since + (list(map(_related, found.after)) or ["No later decision about it."]))
    say(f"\nTo check it against the log: strop replay --verify --until {found.decision['decision_id']}")


def _print_opening(found: "Explanation") -> None:
    row, event = found.decision, found.event
    say(f"{row['kind']}: {one_line(row['summary'], 1_000)}")
    cause = f"run {one_line(row['run_id'] or '')}"
    if event:
        cause = f"a {event['type']} event" + (f" from {one_line(event['operator'])}" if event["operator"] else "")
    agent, time = one_line(row["agent"]), _when(row["time"])
    say(f"Decision {row['decision_id']}, number {row['seq']:,} of agent {agent}, at {time}.")
    say(f"Made on {cause}, the agent's event {row['place']:,}, under rules version {found.rules_version}.")


def _print_thresholds(thresholds: Sequence["Threshold"]) -> None:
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


def _print_arms(arms: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        (
            arm["strategy"],
            arm["status"],
            f"{arm['runs']:,}",
            percent(arm["success_rate"]),
            f"{percent(arm['success_low'])} to {percent(arm['success_high'])}",
            duration(arm["duration_ms"]),
            dollars(arm["cost_usd"]),
        )
        for arm in arms
    ]
    say()
    print_table(("Strategy", "Status", "Runs", "Success", "Interval", "Duration", "Cost"), rows)


def _print_section(title: str, lines: Sequence[str]) -> None:
    if lines:
        say(f"\n{title}")
    for line in lines:
        say(f"  {line}")


def _facts(facts: Mapping[str, Any]) -> Iterator[str]:
    for name, value in facts.items():
        if value not in (None, "", [], {}):
            yield f"{one_line(name.replace('_', ' '))}: {one_line(in_words(value), 300)}"


def _policy(settings: Sequence["Setting"]) -> Iterator[str]:
    relevant = [setting for setting in settings if setting.is_relevant]
    for it in relevant:
        if it.set_at:
            who = one_line(it.set_by) if it.set_by else "an operator who gave no name"
            yield f"{it.name} = {one_line(in_words(it.value))}, set by {who} at {_when(it.set_at)}"
    if defaults := [f"{it.name} = {in_words(it.value)}" for it in relevant if not it.set_at]:
        yield f"By default: {', '.join(defaults)}"


def _totals(totals: "Totals") -> str:
    text = f"{counted(totals.runs, 'run')} {one_line(totals.scope)}"
    if not totals.first or not totals.last:
        return text
    return (
        f"{text}, {percent(totals.successes / totals.runs)} successful, {_when(totals.first)} to {_when(totals.last)}"
    )


def _run(run: Mapping[str, Any]) -> str:
    outcome = ("passed" if run["success"] else "failed") + (f" (marked {run['mark']})" if run["mark"] else "")
    return "  ".join(one_line(cell, 60) for cell in (run["run_id"], outcome, run["strategy"], run["task"]) if cell)


def _related(row: Mapping[str, Any]) -> str:
    return f"{row['decision_id'][:10]}  {_when(row['time'])}  {row['kind']}: {one_line(row['summary'], 140)}"


def _when(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"
