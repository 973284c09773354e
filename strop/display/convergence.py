"""Revisions, comparisons and factors in the terminal."""

from typing import Any

from strop.cli.terminal import print_table, say
from strop.formats import counted, one_line, percent

_NAMED_TASKS = 15


def print_loop(loop: dict[str, Any], first: bool) -> None:
    say(("" if first else "\n") + f"{loop['agent']}: {loop['reading']}. {loop['advice']}\n")
    print_table(
        ("Revision", "Tasks", "Fixed", "Regressed", "Interference", "Within noise", "Success", "Change", "Reading"),
        (
            (
                one_line(row["revision"], 20),
                *(row[name] for name in ("tasks", "fixes", "regressions")),
                None if row["interference"] is None else len(row["interference"]),
                row["within_noise"],
                percent(row["success_after"]),
                row["change_kind"] and one_line(row["change_kind"], 30),
                row["reading"],
            )
            for row in loop["revisions"]
        ),
    )
    if loop["kinds"]:
        say()
        print_table(
            ("Kind of change", "Revisions", "Fixed", "Regressed", "Improving"), (row.values() for row in loop["kinds"])
        )
    _print_residual(loop["residual"])


def print_comparison(result: dict[str, Any]) -> None:
    sides = f"{result['by']} {one_line(result['before'], 40)} to {one_line(result['after'], 40)}"
    if not result["tasks"]:
        say(f"From {sides}: no task ran on both.")
        _print_residual(result["residual"])
        return
    say(f"From {sides}: {result['fixes']:,} fixed, {result['regressions']:,} regressed ({result['reading']}).")
    unshared = f"; {result['unshared_tasks']:,} more ran on one only" if result["unshared_tasks"] else ""
    say(
        f"Success went from {percent(result['success_before'])} to {percent(result['success_after'])} "
        f"(z = {result['z']:.1f}) on {counted(result['tasks'], 'task')} that ran on both{unshared}."
    )
    if result["noise"] is None:
        say("No task was rerun, so noise is unknown and every change counts.")
    else:
        within = counted(result["within_noise"], "task")
        say(f"Reruns disagree {percent(result['noise'])} of the time; {within} moved within that noise.")
    titles = {
        "fixed": "Fixed",
        "regressed": "Regressed",
        "interference": f"Interference, outside {one_line(', '.join(result['targets']))}",
        "unconfirmed": "Switched within the noise (rerun these to be sure)",
    }
    for name, title in titles.items():
        if tasks := result[name]:
            say(f"\n{title}:")
            for task in tasks[:_NAMED_TASKS]:
                say(f"  {one_line(task, 200)}")
            if len(tasks) > _NAMED_TASKS:
                say(f"  and {len(tasks) - _NAMED_TASKS:,} more (--json lists all)")
    _print_residual(result["residual"])


def _print_residual(rows: list[dict[str, Any]]) -> None:
    if rows:
        say()
        names = ("failures", "failures_before", "tasks", "pattern_id")
        print_table(
            ("Still failing", "Before", "Tasks", "Pattern", "Template"),
            (
                (*map(row.get, names), one_line(row["template"]) if row["pattern_id"] else "(no error text)")
                for row in rows
            ),
        )


def print_factors(result: dict[str, Any]) -> None:
    cells = ((*map(one_line, cell["levels"]), percent(cell["success"])) for cell in result["cells"])
    print_table((*result["factors"], "Success"), cells)
    say()
    print_table(
        ("Term", "Contrast", "Effect", "Low", "High", "Clear"),
        (
            (
                row["term"],
                one_line(row["contrast"], 200),
                *(f"{row[name]:+.1%}" for name in ("effect", "low", "high")),
                "yes" if row["clear"] else "no",
            )
            for row in result["effects"]
        ),
    )
    if result["paired_tasks"]:
        say(f"\nCompared within the {counted(result['paired_tasks'], 'task')} that ran in every cell.")
    else:
        say("\nFew tasks ran in every cell, so runs are pooled: a cell with easier tasks looks better.")
