"""Flaky tests, pass rates, quarantine and the build gate in the terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from strop.cli.terminal import print_table, say
from strop.formats import counted, one_line, percent

if TYPE_CHECKING:
    from strop.app.flaky import CountedTests, FlakyModel, FlakyTask, PassK, TaskRate
    from strop.app.quarantine import QuarantinedTask
    from strop.importers.build_check import BuildCheck

_STRIP_RUNS = 30
_NAMED_TASKS = 50


def print_flaky_tasks(tasks: "Sequence[FlakyTask]") -> None:
    print_table(
        ("Agent", "Task", "Under", "Verdict", "Confidence", "Severity", "Flip rate", "Kind", "Latest runs"),
        (
            (
                *(it.agent, one_line(it.task, 200)),
                ", ".join(filter(None, (it.strategy, *it.other_slots, it.job))) or None,
                it.verdict + ", quarantined" * it.quarantined,
                f"{it.confidence:.0%}" if it.kind else None,
                *(it.severity, percent(it.flip_rate), it.kind, it.strip[-_STRIP_RUNS:].replace("P", ".")),
            )
            for it in tasks
        ),
    )


def print_no_flaky_task(counts: "CountedTests") -> None:
    extent = f"{counted(counts.runs, 'run')} of {counted(counts.tasks, 'test')}"
    if not counts.runs:
        say("No runs of tests: a test is a run with a task, and with a build or the source ci.")
    elif not counts.failures:
        say(f"Nothing is flaky: no failure in {extent}.")
    else:
        say(f"No test is known to be flaky or broken: {counts.failures:,} failed in {extent}. --all lists them.")


def print_rates(tasks: "Sequence[TaskRate]", reliability: "Sequence[PassK]") -> None:
    print_table(
        ("Agent", "Task", "Strategy", "Runs", "Pass rate", "95% interval"),
        (
            (it.agent, one_line(it.task, 200), it.strategy, it.runs, percent(it.pass_rate), _interval(it))
            for it in tasks
        ),
    )
    if not reliability:
        return
    say("\npass^k is the chance that k runs of a task all pass.\n")
    rows = []
    for _, group in groupby(reliability, lambda it: (it.agent, it.strategy, it.is_test)):
        points = list(group)
        rows += [it for it in points if it.k in (1, 2, 4, points[-1].k)]
    print_table(
        ("Agent", "Strategy", "k", "Tasks", "pass^k", "95% interval"),
        ((it.agent, it.strategy, it.k, it.tasks, percent(it.pass_k), _interval(it)) for it in rows),
    )


def _interval(rate: "TaskRate | PassK") -> str:
    return f"{rate.low:.0%} to {rate.high:.0%}"


def print_training(model: "FlakyModel", read: int, new: int, learned: int) -> None:
    if read:
        say(f"Read {counted(read, 'label')}: {new:,} new, {learned:,} learned.")
    if new > learned:
        say("A label teaches nothing unless its test has both passed and failed.")
    if model.labels:
        say(
            f"On the last {counted(model.validated_labels, 'label')} ({model.flaky_labels:,} flaky), each predicted "
            f"before it was learned: model {percent(model.model_accuracy)}, rules {percent(model.rules_accuracy)}."
        )
    else:
        say("The model has no labels yet.")
    say("The model judges this agent's tests." if model.judge == "model" else "The rules judge this agent's tests.")


def print_quarantines(tasks: "Sequence[QuarantinedTask]") -> None:
    if not tasks:
        say("No test is in quarantine.")
        return
    print_table(
        ("Agent", "Task", "Cause", "Pattern", "Since", "Expires", "Note"),
        (
            (
                *(it.agent, one_line(it.task, 200), it.cause, it.pattern_id),
                *(moment and f"{moment:%Y-%m-%d %H:%M}" for moment in (it.since, it.expires)),
                "broken in some job" * it.broken,
            )
            for it in tasks
        ),
    )


def print_check(check: "BuildCheck") -> None:
    for label, tasks in ("FAILED", check.blocking), ("quarantined", check.excused):
        for task in tasks[:_NAMED_TASKS]:
            why = f" ({check.not_excused[task]})" if task in check.not_excused else ""
            say(f"{label:<12}{one_line(task, 300)}{why}")
        if len(tasks) > _NAMED_TASKS:
            say(f"{label:<12}and {len(tasks) - _NAMED_TASKS:,} more (--json lists all)")
    for failure in check.runner_failures[:_NAMED_TASKS]:
        say(f"{'RUNNER':<12}{failure}")
    for name in check.empty_reports[:_NAMED_TASKS]:
        say(f"{'EMPTY':<12}{name} holds no test that ran")
    say(
        f"{counted(check.tests, 'test')}: {len(check.blocking):,} failed, "
        f"{len(check.excused):,} failed in quarantine, {len(check.passed_on_retry):,} passed on retry."
    )
