"""`strop flaky`."""

from pathlib import Path
from typing import Annotated

import typer

from strop.cli.calling import connected
from strop.cli.commands import AgentFilter, AgentName, AsJson, refuse_early_options
from strop.cli.output import flaky as output
from strop.cli.terminal import print_json, say, warn, warn_of_more

app = typer.Typer(name="flaky")

TaskFilter = Annotated[str | None, typer.Option(help="Only this task, whatever its verdict.")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="The most tasks to list.")]


@app.callback(invoke_without_command=True)
def list_(
    context: typer.Context,
    agent: AgentFilter = None,
    task: TaskFilter = None,
    everything: Annotated[bool, typer.Option("--all", help="Also failing, suspect and recovered tests.")] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """Tell flaky tests from broken ones. For a live agent, show pass rates."""
    from strop.app.flaky import count_tests, list_flaky_tasks, list_pass_k, list_task_rates

    if context.invoked_subcommand:
        refuse_early_options(context, agent, task, everything, as_json)
        return
    with connected() as connection:
        tests = connection.call_up_to(list_flaky_tasks, limit, agent=agent, task=task, all=everything)
        live = connection.call_up_to(list_task_rates, 1 if as_json else limit, agent=agent, task=task, is_test=False)
        shows_pass_k = live.items and not (task or as_json)
        reliability = connection.call_all(list_pass_k, agent=agent, is_test=False) if shows_pass_k else []
        counts = None if tests.total or as_json else connection.call(count_tests, agent=agent, task=task)
    if as_json:
        print_json(tests.items)
        if live.total:
            warn("Live tasks have pass rates, not verdicts: `strop flaky rates --json` gives them.")
    elif tests.total:
        output.print_flaky_tasks(tests.items)
    elif counts and (counts.runs or not live.total):
        output.print_no_flaky_task(counts)
    warn_of_more(tests.total - len(tests.items), "tests")
    if live.total and not as_json:
        is_below_tests = bool(tests.total or (counts and counts.runs))
        say("\n" * is_below_tests + "Live tasks are not tests, so each has a pass rate.\n")
        output.print_rates(live.items, reliability)
        warn_of_more(live.total - len(live.items), "live tasks")


@app.command()
def rates(agent: AgentFilter = None, task: TaskFilter = None, limit: Limit = 50, as_json: AsJson = False) -> None:
    """Show each task's pass rate and each agent's pass^k, for tests too."""
    from strop.app.flaky import list_pass_k, list_task_rates

    with connected() as connection:
        tasks = connection.call_up_to(list_task_rates, limit, agent=agent, task=task)
        reliability = [] if task else connection.call_all(list_pass_k, agent=agent)
    if as_json:
        print_json({"tasks": tasks.items, "pass_k": reliability})
    elif tasks.items:
        output.print_rates(tasks.items, reliability)
    else:
        say("No runs with a task.")
    warn_of_more(tasks.total - len(tasks.items), "tasks")


@app.command()
def train(
    files: Annotated[
        list[Path] | None, typer.Argument(help='JSON Lines such as {"task": "t", "flaky": true}.', show_default=False)
    ] = None,
    agent: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Teach the flaky model from labels, and show how it does against the rules."""
    from strop.app.flaky import Training, get_flaky_model, train_flaky_model
    from strop.importers.labels import read_labels

    with connected() as connection:
        before = model = connection.call(get_flaky_model, agent=agent)
        training = Training()
        if labels := [label for path in files or () for label in read_labels(path, before.agent)]:
            training = connection.call(train_flaky_model, agent=before.agent, labels=labels)
            model = connection.call(get_flaky_model, agent=before.agent)
    counts = {"read": training.read, "new": training.new, "learned": model.labels - before.labels}
    if as_json:
        print_json(model.model_dump() | counts)
    else:
        output.print_training(model, **counts)
