"""Revisions, comparisons and factors in the terminal."""

from collections.abc import Sequence

from strop.app.factors import CrossedFactors
from strop.app.revisions import DETAILED_AGENTS, Loop, RemainingFailure, SideComparison
from strop.cli.terminal import print_table, say
from strop.formats import counted, first_few, one_line, percent

_NAMED_TASKS = 15


def print_loops(loops: Sequence[Loop]) -> None:
    if not loops:
        say("Nothing to compare yet: that takes runs with a task, from two revisions.")
    elif len(loops) > DETAILED_AGENTS:
        print_table(("Agent", "Reading", "Advice"), ((it.agent, it.reading, it.advice) for it in loops))
        say("\nName one with --agent to see its revisions.")
    else:
        for at, loop in enumerate(loops):
            say("\n" * bool(at) + f"{loop.agent}: {loop.reading}. {loop.advice}")
            _print_loop(loop)


def _print_loop(loop: Loop) -> None:
    if rerun := loop.revisions[-1].rerun:
        say(f"To run: {first_few([one_line(task) for task in rerun])}")
    if loop.returned_to:
        say(f"Runs have gone back to {loop.returned_to}, so the next revision will be compared with that.")
    say()
    print_table(
        ("Revision", "Against", "Tasks", "Better", "Worse", "Interference", "Before", "After", "Change", "Reading"),
        (
            (
                *(one_line(step.revision, 20), one_line(step.previous, 20), step.tasks, step.better, step.worse),
                None if step.interference is None else len(step.interference),
                *(percent(step.success_before), percent(step.success_after)),
                *(step.change_kind and one_line(step.change_kind, 30), step.reading),
            )
            for step in loop.revisions
        ),
    )
    if (earlier := loop.revision_count - 1 - len(loop.revisions)) > 0:
        say(f"{earlier:,} earlier: raise --limit to see them.")
    if loop.kinds:
        say()
        columns = "Kind of change", "Revisions", "Better", "Worse", "Improving"
        print_table(columns, ((it.change_kind, it.revisions, it.better, it.worse, it.improving) for it in loop.kinds))
    _print_residual(loop.residual)


def print_comparison(result: SideComparison, is_check: bool) -> None:
    sides = f"{result.by} {one_line(result.before, 40)} to {one_line(result.after, 40)}"
    if result.tasks:
        say(f"From {sides}: {result.reading} (p = {result.p_value:.2g}). {result.advice}")
        unshared = f" {result.unshared_tasks:,} more ran on one only." if result.unshared_tasks else ""
        moved = f"{result.better:,} did better and {result.worse:,} worse"
        say(f"Of {counted(result.tasks, 'task')} that ran on both, {moved}.{unshared}")
    else:
        say(f"From {sides}: no task ran on both.")
    if result.noise is not None:
        within = counted(result.within_noise, "task")
        say(f"Reruns disagree {percent(result.noise)} of the time; {within} moved within that noise.")
    elif result.fixed or result.regressed:
        say("Few tasks were rerun, so any one of those below may have changed by chance.")
    lists = {
        "Fixed": result.fixed,
        "Regressed": result.regressed,
        "Broken beyond chance": result.broken,
        f"Interference, outside {one_line(', '.join(result.targets))}": result.interference,
        "To run": result.rerun,
        "Switched within the noise": [] if result.rerun else result.unconfirmed,
    }
    for title, tasks in lists.items():
        if tasks:
            say(f"\n{title}:")
            for task in tasks[:_NAMED_TASKS]:
                say(f"  {one_line(task, 200)}")
            if len(tasks) > _NAMED_TASKS:
                say(f"  and {len(tasks) - _NAMED_TASKS:,} more (--json lists all)")
    _print_residual(result.residual)
    if is_check:
        say(f"\nFAILED: {result.failed_check}." if result.failed_check else "\nPassed: no regression beyond chance.")


def _print_residual(rows: Sequence[RemainingFailure]) -> None:
    if rows:
        say()
        print_table(
            ("Still failing", "Before", "Tasks", "Pattern", "Template"),
            (
                (it.failures, it.failures_before, it.tasks, it.pattern_id, one_line(it.template) or "(no error text)")
                for it in rows
            ),
        )


def print_factors(result: CrossedFactors) -> None:
    print_table((*result.factors, "Success"), ((*map(one_line, it.levels), percent(it.success)) for it in result.cells))
    say()
    print_table(
        ("Term", "Contrast", "Effect", "Low", "High", "Clear"),
        (
            (
                *(it.term, one_line(it.contrast, 200)),
                *(f"{share:+.1%}" for share in (it.effect, it.low, it.high)),
                "yes" if it.clear else "no",
            )
            for it in result.effects
        ),
    )
    if result.paired_tasks:
        say(f"\nCompared within the {counted(result.paired_tasks, 'task')} that ran in every cell.")
    else:
        say("\nFew tasks ran in every cell, so runs are pooled: a cell with easier tasks looks better.")
