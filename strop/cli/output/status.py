"""Prints the status on one screen."""

import shutil
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import typer

from strop.cli.output.rankings import frontier, ranking_basis, ranking_lines
from strop.cli.screen import Section, fitted
from strop.cli.tables import aligned, clipped, display_width
from strop.cli.terminal import say, write
from strop.formats import counted, duration, percent
from strop_schemas.run import DEFAULT_SLOT

if TYPE_CHECKING:
    from strop.app.agents import Agent, Slot
    from strop.app.attention import Attention
    from strop.app.experiments import Experiment
    from strop.app.recommendations import Opportunity, Ranked
    from strop.app.status import Status, TopPattern

_INDENT = "  "
_SIZE_OF_A_PIPE = (120, 40)
# A scheduler may be this late without anything being wrong.
_LATE_SECONDS = 60
_WELCOME = """\
No runs yet. A run is one line of JSON, and needs only an agent and an outcome:

  echo '{"agent": "support", "success": true}' > runs.jsonl
  strop ingest runs.jsonl

Add "task", "strategy" and "error" to get rankings and failure patterns.
`strop serve` takes runs over HTTP, and `strop --help` lists every command."""


def print_status(status: "Status", everything: bool = False) -> None:
    if not status.agents:
        say(_lag(status) or _WELCOME)
        return
    is_terminal = sys.stdout.isatty()
    width, height = shutil.get_terminal_size() if is_terminal else _SIZE_OF_A_PIPE
    width, totals = max(width, 40), status.totals
    inner, is_fleet = width - len(_INDENT), totals["agents"] > 1
    experiments = _experiments(status.experiments, is_fleet, inner)
    sections = [
        _agents(status, inner),
        Section("Needs a person", _attention(status.attention, inner), totals["attention"]),
        Section("Live experiments", experiments, totals["experiments"] - len(status.experiments) + len(experiments)),
        Section("Top failure patterns", _patterns(status.patterns[:5], is_fleet, inner), totals["patterns"]),
        _ranking(status.ranking, inner),
        Section("Opportunities", _opportunities(status.opportunities, is_fleet, inner), totals["opportunities"]),
    ]
    for section in sections:
        section.items = [[_INDENT + line for line in item] for item in section.items]
    footer = _cycles(status, datetime.now(UTC)) + [_lag(status)] * bool(status.events_behind)
    if is_fleet:
        footer.append("One agent: strop status --agent NAME" + ". All: strop status --all" * (not everything))
    # The command and the next prompt take a line each.
    room = sys.maxsize if everything else max(height, 24) - len(footer) - 2
    for line, is_heading in fitted(sections, width, room):
        write((typer.style(line, bold=True) if is_heading and is_terminal else line) + "\n")
    for line in footer:
        say(clipped(line, width))


def _under_names(lines: list[str]) -> list[list[str]]:
    return [lines[:2], *([line] for line in lines[2:])]


def _agents(status: "Status", width: int) -> Section:
    rows = [
        (
            *(
                row.agent,
                f"{row.runs:,}",
                percent(row.success_rate),
                f"{percent(row.recent_success_rate)} of {row.recent_runs}",
            ),
            *(duration(row.recent_duration_ms), _trend(row), _strategies(row.slots)),
        )
        for row in status.agents
    ]
    names = ("agent", "runs", "success", "recent", "duration", "trend", "strategy")
    heading = f"Agents, with {counted(status.runs, 'run')}" + f": {status.declining:,} declining" * bool(
        status.declining
    )
    return Section(heading, _under_names(aligned([names, *rows], "<>>>><<", width)), status.totals["agents"])


def _lag(status: "Status") -> str:
    advice = "Is `strop worker` or `strop serve` running?"
    return f"Not learned yet: {counted(status.events_behind, 'event')}. {advice}" if status.events_behind else ""


def _trend(agent: "Agent") -> str:
    if agent.trend == "stable" and agent.task_mix_effect:
        return f"stable, {'easier' if agent.task_mix_effect > 0 else 'harder'} tasks"
    return agent.trend or "-"


def _strategies(slots: dict[str, "Slot"]) -> str:
    def current(slot: "Slot") -> str:
        if slot.strategy:
            return slot.strategy
        return f"{len(slot.in_use)} in use" if len(slot.in_use) > 1 else "".join(slot.in_use)

    return ", ".join(f"{name}: " * (name != DEFAULT_SLOT) + current(slot) for name, slot in slots.items()) or "-"


def _attention(rows: list["Attention"], width: int) -> list[list[str]]:
    items = []
    for row in rows:
        text, command = clipped(f"{row.agent}: " * bool(row.agent) + row.text, width), row.command
        is_short = display_width(text + command) + 2 <= width
        items.append([f"{text}: {command}"] if is_short else [text, _INDENT + command])
    return items


def _experiments(rows: list["Experiment"], is_fleet: bool, width: int) -> list[list[str]]:
    def progress(row: "Experiment") -> tuple[str, str]:
        if row.per or row.parent:
            keys = f" by {', '.join(row.per)}" if row.per else ""
            return f"a table{keys} against {row.baseline}", ""
        return f"{row.leader} against {row.baseline}", f"confidence {min(row.confidence or 0, 0.99):.2f}"

    # An experiment that learns tables stands for the trials of its tables.
    parents = {(row.agent, row.experiment) for row in rows}
    cells = [
        (row.agent * is_fleet, row.experiment, progress(row)[0], row.status, counted(row.runs, "run"), progress(row)[1])
        for row in rows
        if (row.agent, row.parent) not in parents
    ]
    return [[line] for line in aligned(cells, "<<<<>>", width)]


def _patterns(rows: list["TopPattern"], is_fleet: bool, width: int) -> list[list[str]]:
    cells = [(f"{row.count:,}", row.agent * is_fleet, row.category, row.template) for row in rows]
    return [[line] for line in aligned(cells, "><<<", width)]


def _ranking(rows: list["Ranked"], width: int) -> Section:
    if not rows:
        return Section("", [])
    agent, slot = clipped(rows[0].agent, 20), rows[0].slot
    heading = f"Ranking in {agent}{f' ({slot})' * (slot != DEFAULT_SLOT)}: {ranking_basis(rows)}"
    return Section(heading, _under_names(ranking_lines(rows, width) + frontier(rows)))


def _opportunities(rows: list["Opportunity"], is_fleet: bool, width: int) -> list[list[str]]:
    # A command is never cut short, so that it can be copied.
    return [[clipped(f"{row.agent}: " * is_fleet + row.summary, width), _INDENT + row.command] for row in rows]


def _cycles(status: "Status", now: datetime) -> list[str]:
    counts = f"Cycles: {status.cycles_completed:,} completed, {status.cycles_failed:,} failed"
    if not (status.last_cycle_at and status.next_cycle_at):
        return [f"{counts}. `strop cycle` runs one, `strop serve` runs them all."]
    last, upcoming = ((time - now).total_seconds() for time in (status.last_cycle_at, status.next_cycle_at))
    if upcoming < -_LATE_SECONDS:
        late = f"{counts}; last {_span(-last)} ago, next overdue by {_span(-upcoming)}."
        return [late, "Is `strop serve` or `strop cycle --watch` running?"]
    return [f"{counts}; last {_span(-last)} ago, next {f'in {_span(upcoming)}' if upcoming >= 1 else 'now'}."]


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(0, seconds):.0f} s"
