"""Reads and prints the reports of cycles."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from strop.cli.terminal import print_table, say
from strop.formats import Row, counted, dollars, duration, one_line, percent

if TYPE_CHECKING:
    from strop_streams.store import Store


_LISTED_AGENTS = 20
_AGENTS_A_QUERY = 200
_MEASURES: tuple[tuple[str, str, Callable[[float | None], str]], ...] = (
    ("success", "success_rate", percent),
    ("error rate", "error_rate", percent),
    ("duration", "duration_ms", duration),
    ("cost", "cost_usd", dollars),
    ("score", "score", lambda score: "-" if score is None else f"{score:.3f}"),
)


def read_last_cycles(store: "Store", agents: Collection[str]) -> list[Row]:
    """The report of each agent's last cycle, the busiest first."""
    named = {"agents": list(agents)} if len(agents) <= _AGENTS_A_QUERY else {}
    mine = "agent IN {agents:Array(String)}" if named else "true"
    last = f"(agent, cycle) IN (SELECT agent, cycles_completed FROM agents WHERE {mine})"
    rows = store.query(f"SELECT * FROM cycles WHERE {mine} AND {last} ORDER BY runs DESC, agent", **named)
    return [row for row in rows if row["agent"] in agents]


def print_cycles(reports: list[Row]) -> None:
    if len(reports) == 1:
        _print_in_full(reports[0])
        return
    rows = [
        (
            *(one_line(it["agent"], 30), it["cycle"], f"{it['runs']:,}", percent(it["success_rate"])),
            *(_change(it["score"], it["baseline_score"]), it["trend"], len(it["opportunities"])),
        )
        for it in reports[:_LISTED_AGENTS]
    ]
    print_table(("agent", "cycle", "runs", "success", "score", "trend", "opportunities"), rows)
    unlisted = f"And {len(reports) - len(rows):,} more. " if len(reports) > len(rows) else ""
    say(f"{unlisted}One in full: strop cycle --last --agent NAME")


def _print_in_full(report: Row) -> None:
    say(f"Cycle {report['cycle']} of {one_line(report['agent'])}: {counted(report['runs'], 'run')}")
    rows = [
        (name, shown(report[column]), shown(before), _change(report[column], before))
        for name, column, shown in _MEASURES
        if (before := report[f"baseline_{column}"]) is not None or report[column] is not None
    ]
    if rows:
        print_table(("", "this cycle", f"baseline ({counted(report['baseline_runs'], 'run')})", "change"), rows)
    lines = {
        "Trend": report["trend"] or "none until two cycles have runs",
        "Target": _progress(report),
        "Drift": "; ".join(report["drifts"]),
        "Patterns": f"{report['patterns_analysed']:,} analysed, {report['patterns_detected']:,} new",
        "Experiments": ", ".join(report["live_experiments"]) or "none live",
        "Applied": ", ".join(report["applied"]) or "nothing",
        "Rolled back": ", ".join(report["rolled_back"]),
    }
    for label, text in lines.items():
        if text:
            say(f"{label + ':':<13}{one_line(text, 300)}")
    for opportunity in report["opportunities"]:
        say(f"Opportunity: {one_line(opportunity['summary'], 300)}")
        say(f"  {opportunity['command']}")


def _progress(report: Row) -> str:
    target = f"+{report['target_improvement']:.0%} in {counted(report['target_days'], 'day')}"
    if report["improvement"] is None:
        return f"{target}; nothing to compare with the baseline yet"
    state = "reached" if report["progress"] >= 1 else "on track" if report["on_track"] else "behind"
    return f"{target}; {report['improvement']:+.1%} after {report['days']:.1f} days, {state}"


def _change(now: float | None, before: float | None) -> str:
    return f"{now / before - 1:+.1%}" if now is not None and before else "-"
