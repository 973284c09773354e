"""Experiments and proposals in the terminal."""

import shlex
from typing import Any

from strop.cli.terminal import print_table, say
from strop.formats import Row, counted, dollars, duration, one_line, percent


def print_experiments(experiments: list[Row]) -> None:
    print_table(
        ("Agent", "Experiment", "Slot", "Status", "Runs", "Leader", "Confidence", "Outlook"),
        (
            (
                *(row[name] for name in ("agent", "experiment", "slot")),
                row["result"] or row["status"],
                f"{row['runs']:,}",
                row["leader"],
                percent(row["confidence"]),
                one_line(row["summary"] or next(iter(row["blockers"]), "")),
            )
            for row in experiments
        ),
    )


def print_experiment(experiment: Row) -> None:
    setup = [f"slot {experiment['slot']}", f"{experiment['allocation']} allocation"]
    setup += ["sticky"] * experiment["sticky"] + ["judged by score"] * (experiment["outcome"] == "score")
    say(f"{experiment['experiment']} of {experiment['agent']} ({', '.join(setup)})")
    say(progress(experiment))
    say()
    print_table(
        ("Strategy", "Status", "Runs", "Success", "Duration", "Cost", "Gain in points", "Confidence", "Runs to go"),
        map(_arm_cells, experiment["arms"]),
    )
    if experiment["blockers"]:
        say(f"\nWhat blocks {'applying it' if experiment['status'] == 'won' else 'a decision'}:")
        for blocker in experiment["blockers"]:
            say(f"  - {blocker}")
    say()
    print_table(
        (f"Check for {experiment['leader']}", "Value", "Threshold", "Passes"),
        (
            (check["name"], *(_plain(check[name]) for name in ("value", "threshold", "passed")))
            for check in experiment["checks"]
        ),
    )
    if experiment["patterns"]:
        say()
        print_table(
            ("Strategy", "Effect", "Rate", "Baseline", "Pattern"),
            (
                (
                    it["strategy"],
                    it["effect"],
                    percent(it["rate"]),
                    percent(it["baseline_rate"]),
                    one_line(it["template"]),
                )
                for it in experiment["patterns"]
            ),
        )
    for proposal in experiment["proposals"]:
        if proposal["status"] == "open":
            say(f"\nTo apply {proposal['strategy']}: {shlex.join(['strop', 'approve', proposal['proposal_id']])}")


def print_proposals(proposals: list[Row]) -> None:
    print_table(
        ("Proposal", "Agent", "Experiment", "Change", "Confidence", "Status", "Why"),
        (
            (
                *(row[name] for name in ("proposal_id", "agent", "experiment")),
                f"{row['baseline']} -> {row['strategy']}",
                percent(row["confidence"]),
                f"applied by {row['decision_id']}" if row["status"] == "applied" else row["status"],
                one_line("; ".join(row["blockers"]) or row["summary"], 240),
            )
            for row in proposals
        ),
    )


def progress(experiment: Row) -> str:
    runs = counted(experiment["runs"], "run")
    if experiment["sample"] != experiment["runs"]:
        runs += f" (a sample of {experiment['sample']:,}, {experiment['settling']:,} settling)"
    if experiment["result"]:
        return f"Ended after {runs}: {experiment['summary']}."
    needed = experiment["runs_needed"]
    outlook = f"; about {needed:,} more are needed if they go on alike" if needed else ""
    state = f"Won by {experiment['leader']}" if experiment["status"] == "won" else experiment["status"].capitalize()
    faded = experiment["status"] == "won" and any(
        check["name"] in ("score_better", "success_not_worse") and not check["passed"] for check in experiment["checks"]
    )
    return f"{state}, with {runs}{outlook}." + " The runs since the win have weakened its evidence." * faded


def _arm_cells(arm: Row) -> list[str | None]:
    success = gain = None
    if arm["success_rate"] is not None:
        success = f"{percent(arm['success_rate'])} ({100 * arm['success_low']:.1f} to {100 * arm['success_high']:.1f})"
    if arm["gain"] is not None:
        gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * arm[name] for name in ("gain", "gain_low", "gain_high")))
    cost = dollars(arm["cost_usd"]) if arm["tokens"] is None or arm["cost_usd"] else f"{arm['tokens']:,.0f} tokens"
    return [
        arm["strategy"],
        arm["status"],
        f"{arm['runs']:,}",
        success,
        duration(arm["duration_ms"]),
        cost,
        gain,
        percent(arm["confidence"]),
        None if arm["runs_needed"] is None else f"{arm['runs_needed']:,}",
    ]


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,.3f}".rstrip("0").rstrip(".")
