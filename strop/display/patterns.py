"""Failure patterns in the terminal."""

from typing import Any

from strop.cli.terminal import print_table, say
from strop.formats import counted, one_line, percent

_EXAMPLE_LINES = 12


def print_list(rows: list[dict[str, Any]]) -> None:
    names = ("pattern_id", "agent", "count", "trend", "category", "cause")
    print_table(
        ("Pattern", "Agent", "Count", "Trend", "Category", "Cause", "Template"),
        ([*(row[name] for name in names), one_line(row["template"])] for row in rows),
    )


def print_pattern(pattern: dict[str, Any]) -> None:
    causes = ", ".join(f"{row['cause']} {row['count']:,}" for row in pattern["causes"])
    lately = f", lately in {percent(pattern['rate'])} of runs" if pattern["trend"] not in ("new", "stopped") else ""
    facts = {
        "Pattern": f"{pattern['pattern_id']} of {pattern['agent']}",
        "Template": pattern["template"],
        "Count": f"{pattern['count']:,}, confidence {percent(pattern['confidence'])}"
        + ("" if pattern["reported"] else " (below the policy's thresholds)"),
        "Seen": pattern["first_seen"] and f"{pattern['first_seen']} to {pattern['last_seen']}",
        "Trend": f"{pattern['trend']}{lately}; last seen {counted(pattern['runs_since'], 'run')} ago",
        "Category": pattern["category"],
        "Root cause": pattern["cause"] + (f" (by run: {causes})" if len(pattern["causes"]) > 1 else ""),
        "Mitigation": pattern["mitigation"],
    }
    for name, fact in facts.items():
        if fact:
            say(f"{name:<12}{one_line(fact, 600)}")
    _section(
        ("Over-represented in", "Count", "Rate", "Elsewhere"),
        [
            (f"{row['dimension']} {one_line(row['value'])}", row["count"], *_rates(row, "rate_elsewhere"))
            for row in pattern["over_represented"]
        ],
    )
    _section(
        ("Experiment", "Strategy", "Effect", "Rate", "Baseline", "Confidence"),
        [
            (
                row["experiment"],
                row["strategy"],
                row["effect"],
                *_rates(row, "baseline_rate"),
                percent(row["confidence"]),
            )
            for row in pattern["effects"]
        ],
    )
    _section(
        ("Decision", "At run", "Summary"),
        [(row["decision_id"], row["run_id"], row["summary"].partition(": ")[0]) for row in pattern["decisions"]],
    )
    examples = zip(pattern["example_run_ids"], pattern["examples"], strict=True)
    _section(("Run", "Example"), [(one_line(run_id, 40), one_line(text, 200)) for run_id, text in examples])
    if (latest := pattern["latest_run"]) and len(lines := latest["error"].splitlines()) > 1:
        say(f"\nLatest, in run {one_line(latest['run_id'], 40)}:")
        if len(lines) > _EXAMPLE_LINES:
            lines[_EXAMPLE_LINES // 2 : -_EXAMPLE_LINES // 2] = ["…"]
        for line in lines:
            say(f"  | {line[:200]}")


def _rates(row: dict[str, Any], other: str) -> tuple[str, str]:
    return percent(row["rate"]), percent(row[other])


def _section(columns: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
    if rows:
        say()
        print_table(columns, rows)
