"""Prints the status on one screen."""

import shutil
import sys
from datetime import UTC, datetime

import typer
from rich.cells import cell_len

from strop.cli.terminal import say, write
from strop.formats import Row, counted, duration, percent
from strop.overview.screen import Section, aligned, clipped, fitted
from strop_schemas.run import DEFAULT_SLOT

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


def print_status(status: Row) -> None:
    if not status["agents"]:
        say(_WELCOME)
        return
    is_terminal = sys.stdout.isatty()
    width, height = shutil.get_terminal_size() if is_terminal else _SIZE_OF_A_PIPE
    width, totals = max(width, 40), status["totals"]
    inner, is_fleet = width - len(_INDENT), totals["agents"] > 1
    sections = [
        _agents(status, inner),
        Section("Needs a person", _attention(status["attention"], inner), totals["attention"]),
        Section("Live experiments", _experiments(status["experiments"], is_fleet, inner), totals["experiments"]),
        Section("Top failure patterns", _patterns(status["patterns"][:5], is_fleet, inner), totals["patterns"]),
        _ranking(status["ranking"], inner),
        Section("Opportunities", _opportunities(status["opportunities"], is_fleet, inner), totals["opportunities"]),
    ]
    for section in sections:
        section.items = [[_INDENT + line for line in item] for item in section.items]
    footer = _cycles(status, datetime.now(UTC))
    if totals["agents"] > 1:
        footer.append("One agent: strop status --agent NAME")
    # The command and the next prompt take a line each.
    for line, is_heading in fitted(sections, width, max(height, 24) - len(footer) - 2):
        write((typer.style(line, bold=True) if is_heading and is_terminal else line) + "\n")
    for line in footer:
        say(clipped(line, width))


def ranking_lines(rows: list[Row], width: int) -> list[str]:
    """A line of column names, and one for each strategy."""
    is_timed = any(row["duration_ms"] is not None for row in rows)
    cells = [
        (
            *(str(row["rank"] or "-"), row["strategy"], f"{row['runs']:,}", percent(row["success_rate"])),
            percent(row["adjusted_success"]),
            f"{row['adjusted_low']:.0%} to {row['adjusted_high']:.0%}" if row["rank"] else "-",
            duration(row["duration_ms"]) * is_timed,
        )
        for row in rows
    ]
    names = ("#", "strategy", "runs", "success", "adjusted", "95% range", "duration" * is_timed)
    return aligned([names, *cells], "><>>>>>", width)


def ranking_basis(rows: list[Row]) -> str:
    if not rows[0]["rank"]:
        return "too few runs on shared tasks to compare"
    return "adjusted for task difficulty" if rows[0]["by_task"] else "not adjusted, as tasks seldom repeat"


def _under_names(lines: list[str]) -> list[list[str]]:
    return [lines[:2], *([line] for line in lines[2:])]


def _agents(status: Row, width: int) -> Section:
    rows = [
        (
            *(row["agent"], f"{row['runs']:,}", percent(row["success_rate"]), percent(row["recent_success_rate"])),
            *(duration(row["recent_duration_ms"]), row["trend"] or "-", _strategies(row["slots"])),
        )
        for row in status["agents"]
    ]
    names = ("agent", "runs", "success", "recent", "duration", "trend", "strategy")
    heading = f"Agents, with {counted(status['runs'], 'run')}"
    return Section(heading, _under_names(aligned([names, *rows], "<>>>><<", width)), status["totals"]["agents"])


def _strategies(slots: dict[str, Row]) -> str:
    def current(slot: Row) -> str:
        if slot["strategy"]:
            return str(slot["strategy"])
        return f"{len(slot['in_use'])} in use" if len(slot["in_use"]) > 1 else "".join(slot["in_use"])

    return ", ".join(f"{name}: " * (name != DEFAULT_SLOT) + current(slot) for name, slot in slots.items()) or "-"


def _attention(rows: list[Row], width: int) -> list[list[str]]:
    items = []
    for row in rows:
        text, command = clipped(f"{row['agent']}: " * bool(row["agent"]) + row["text"], width), row["command"]
        is_short = cell_len(text + command) + 2 <= width
        items.append([f"{text}: {command}"] if is_short else [text, _INDENT + command])
    return items


def _experiments(rows: list[Row], is_fleet: bool, width: int) -> list[list[str]]:
    cells = [
        (
            *(row["agent"] * is_fleet, row["experiment"], f"{row['leader']} against {row['baseline']}"),
            *(row["status"], counted(row["runs"], "run"), f"confidence {min(row['confidence'], 0.99):.2f}"),
        )
        for row in rows
    ]
    return [[line] for line in aligned(cells, "<<<<>>", width)]


def _patterns(rows: list[Row], is_fleet: bool, width: int) -> list[list[str]]:
    cells = [(f"{row['count']:,}", row["agent"] * is_fleet, row["category"], row["template"]) for row in rows]
    return [[line] for line in aligned(cells, "><<<", width)]


def _ranking(rows: list[Row], width: int) -> Section:
    if not rows:
        return Section("", [])
    agent, slot = clipped(rows[0]["agent"], 20), rows[0]["slot"]
    heading = f"Ranking in {agent}{f' ({slot})' * (slot != DEFAULT_SLOT)}: {ranking_basis(rows)}"
    return Section(heading, _under_names(ranking_lines(rows, width)))


def _opportunities(rows: list[Row], is_fleet: bool, width: int) -> list[list[str]]:
    # A command is never cut short, so that it can be copied.
    return [[clipped(f"{row['agent']}: " * is_fleet + row["summary"], width), _INDENT + row["command"]] for row in rows]


def _cycles(status: Row, now: datetime) -> list[str]:
    counts = f"Cycles: {status['cycles_completed']:,} completed, {status['cycles_failed']:,} failed"
    if not status["last_cycle_at"]:
        return [f"{counts}. `strop cycle` runs one, `strop serve` runs them all."]
    last, upcoming = (
        (datetime.fromisoformat(status[column]) - now).total_seconds() for column in ("last_cycle_at", "next_cycle_at")
    )
    if upcoming < -_LATE_SECONDS:
        late = f"{counts}; last {_span(-last)} ago, next overdue by {_span(-upcoming)}."
        return [late, "Is `strop serve` or `strop cycle --watch` running?"]
    return [f"{counts}; last {_span(-last)} ago, next {f'in {_span(upcoming)}' if upcoming >= 1 else 'now'}."]


def _span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(0, seconds):.0f} s"
