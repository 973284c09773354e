"""Prints the reports of cycles."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from strop.cli.terminal import print_table, say
from strop.formats import counted, dollars, duration, one_line, percent

if TYPE_CHECKING:
    from strop.app.cycles import Cycle

_LISTED_AGENTS = 20
_TARGET_WORDS = {
    "no_baseline": "the baseline needs more runs",
    "too_early": "too early to say, within a day of the baseline",
    "not_known": "not known yet",
    "on_track": "on track",
}
_MEASURES: tuple[tuple[str, str, Callable[[float | None], str]], ...] = (
    ("success", "success_rate", percent),
    ("error rate", "error_rate", percent),
    ("duration", "duration_ms", duration),
    ("cost", "cost_usd", dollars),
    ("score", "score", lambda score: "-" if score is None else f"{score:.3f}"),
)


def print_cycles(reports: list["Cycle"]) -> None:
    if len(reports) == 1:
        _print_in_full(reports[0])
        return
    rows = [
        (
            *(one_line(it.agent, 30), it.cycle, f"{it.runs:,}", percent(it.success_rate)),
            *(it.trend, it.target_status.replace("_", " "), len(it.opportunities)),
        )
        for it in reports[:_LISTED_AGENTS]
    ]
    print_table(("agent", "cycle", "runs", "success", "trend", "target", "opportunities"), rows)
    unlisted = f"And {len(reports) - len(rows):,} more. " if len(reports) > len(rows) else ""
    say(f"{unlisted}One in full: strop cycle --last --agent NAME")


def _print_in_full(report: "Cycle") -> None:
    say(f"Cycle {report.cycle} of {one_line(report.agent)}: {counted(report.runs, 'run')}")
    rows = [
        (name, shown(getattr(report, column)), shown(before))
        for name, column, shown in _MEASURES
        if (before := getattr(report, f"baseline_{column}")) is not None or getattr(report, column) is not None
    ]
    if rows:
        print_table(("", "this cycle", f"baseline ({counted(report.baseline_runs, 'run')})"), rows)
    lines = {
        "Trend": report.trend or "not known yet",
        "Target": _progress(report),
        "Patterns": f"{report.patterns_analysed:,} analysed, {report.patterns_detected:,} new",
        "Experiments": ", ".join(report.live_experiments) or "none live",
        "Applied": ", ".join(report.applied) or "nothing",
        "Rolled back": ", ".join(report.rolled_back),
    }
    for label, text in lines.items():
        if text:
            say(f"{label + ':':<13}{one_line(text, 300)}")
    for change in report.drifts:
        say(f"Change:      {one_line(change, 300)}")
    for opportunity in report.opportunities:
        say(f"Opportunity: {one_line(opportunity['summary'], 300)}")
        say(f"  {opportunity['command']}")


def _progress(report: "Cycle") -> str:
    target = f"+{report.target_improvement:.0%} in {counted(report.target_days, 'day')}"
    verdict = _TARGET_WORDS.get(report.target_status, report.target_status)
    if report.improvement is None:
        return f"{target}; {verdict}"
    interval = f"{report.improvement_low:+.1%} to {report.improvement_high:+.1%}"
    return f"{target}; {verdict}: {report.improvement:+.1%} ({interval}) after {report.days:.1f} days"
