"""Failure patterns in the terminal."""

from collections.abc import Callable
from typing import Any

from strop.app.patterns import Pattern, PatternDetail, UnexplainedFailures
from strop.cli.terminal import print_table, say
from strop.formats import counted, dollars, duration, one_line, percent

_EXAMPLE_LINES = 12
_MEASURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cost_usd": ("Cost", dollars),
    "duration_ms": ("Time", duration),
    "tokens": ("Tokens", "{:,}".format),
}


def print_list(patterns: list[Pattern], unexplained: list[UnexplainedFailures]) -> None:
    measured = [name for name in _MEASURES if any(getattr(it, name) is not None for it in patterns)]
    if patterns:
        print_table(
            (
                "Pattern",
                "Agent",
                "Count",
                *(_MEASURES[it][0] for it in measured),
                "Trend",
                "Category",
                "Cause",
                "Template",
            ),
            (
                (
                    *(it.pattern_id, it.agent, it.count, *(_measure(it, name) for name in measured)),
                    *(it.trend, it.category, it.cause, ("step: " if it.tool else "") + one_line(it.template)),
                )
                for it in patterns
            ),
        )
    else:
        say("No patterns to report. A pattern is an error text that recurs; --all shows the rare ones too.")
    if unexplained:
        sums = {name: sum(getattr(it, name) or 0 for it in unexplained) or None for name in ("count", *_MEASURES)}
        total = UnexplainedFailures.model_validate({"agent": ""} | sums)
        spent = f" ({_spent(total)})" if _spent(total) else ""
        say(f"{counted(total.count, 'failure')} had no error text, and so no pattern{spent}.")


def print_pattern(pattern: PatternDetail) -> None:
    causes = ", ".join(f"{it.cause} {it.count:,}" for it in pattern.causes)
    lately = f", lately in {percent(pattern.rate)} of runs" if pattern.trend not in ("new", "stopped") else ""
    latest = pattern.latest_run
    facts = {
        "Pattern": f"{pattern.pattern_id} of {pattern.agent}",
        "Template": pattern.template,
        "Failed step": pattern.tool,
        "Count": f"{pattern.count:,}, confidence {percent(pattern.confidence)}"
        + ("" if pattern.reported else " (below the policy's thresholds)"),
        "Spent": _spent(pattern),
        "Effect": pattern.tool and _step_effect(pattern),
        "Seen": pattern.first_seen and f"{pattern.first_seen:%F %T} to {pattern.last_seen or pattern.first_seen:%F %T}",
        "Trend": f"{pattern.trend}{lately}; last seen {counted(pattern.runs_since, 'run')} ago",
        "Category": pattern.category,
        "Root cause": pattern.cause + (f" (by run: {causes})" if len(pattern.causes) > 1 else ""),
        "Mitigation": pattern.mitigation,
        "Last trace": latest and (latest.trace_url or latest.trace_id),
    }
    for name, fact in facts.items():
        if fact:
            say(f"{name:<12}{one_line(fact, 600)}")
    _section(
        ("Over-represented in", "Count", "Rate", "Elsewhere"),
        [
            (f"{it.dimension} {one_line(it.value)}", it.count, percent(it.rate), percent(it.rate_elsewhere))
            for it in pattern.over_represented
        ],
        sum({it.dimension: it.values for it in pattern.over_represented}.values()),
    )
    _section(
        ("Experiment", "Strategy", "Effect", "Rate", "Baseline", "Confidence"),
        [
            (it.experiment, it.strategy, it.effect, *map(percent, (it.rate, it.baseline_rate, it.confidence)))
            for it in pattern.effects
        ],
    )
    _section(
        ("Decision", "At run", "Summary"),
        [(it.decision_id, it.run_id, it.summary.partition(": ")[0]) for it in pattern.decisions],
        pattern.decision_count,
    )
    examples = zip(pattern.example_run_ids, pattern.examples, strict=True)
    _section(("Run", "Example"), [(one_line(run_id, 50), one_line(text, 200)) for run_id, text in examples])
    if latest and not pattern.tool and len(lines := (latest.error or "").splitlines()) > 1:
        say(f"\nLatest, in run {one_line(latest.run_id, 50)}:")
        if len(lines) > _EXAMPLE_LINES:
            lines[_EXAMPLE_LINES // 2 : -_EXAMPLE_LINES // 2] = ["…"]
        for line in lines:
            say(f"  | {line[:200]}")


def _measure(failures: Pattern | UnexplainedFailures, name: str) -> str | None:
    return None if (value := getattr(failures, name)) is None else _MEASURES[name][1](value)


def _spent(failures: Pattern | UnexplainedFailures) -> str:
    money, time, tokens = (_measure(failures, name) for name in _MEASURES)
    return ", ".join(filter(None, (money, time, tokens and f"{tokens} tokens")))


def _step_effect(it: Pattern) -> str:
    changes: list[tuple[str, float | None, float | None, Callable[[float], str]]] = [
        ("success", it.success_change, it.success_margin, lambda share: f"{100 * share:.1f} points"),
        ("cost", it.cost_usd_change, it.cost_usd_margin, dollars),
        ("time", it.duration_ms_change, it.duration_ms_margin, duration),
    ]
    parts = [
        f"{name} {'+' if change > 0 else '-'}{show(abs(change))} (±{show(margin)})"
        if abs(change) > margin
        else f"no change shown in {name} (±{show(margin)})"
        for name, change, margin, show in changes
        if change is not None and margin is not None
    ]
    return f"against runs without it: {'; '.join(parts)}" if parts else "not known until 5 runs have it and 5 do not"


def _section(columns: tuple[str, ...], rows: list[tuple[Any, ...]], total: int = 0) -> None:
    if rows:
        say()
        print_table(columns, rows)
    if total > len(rows):
        say(f"… and {total - len(rows):,} more")
