"""`strop flaky`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from strop.cli.commands import AgentFilter, AgentName, AsJson, refuse_early_options
from strop.cli.terminal import print_json, print_table, say, warn
from strop.formats import counted, one_line, percent
from strop.lookup import the_agent
from strop.stores import current_store, store_to_add_to

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()
flaky = typer.Typer()
app.add_typer(flaky, name="flaky")

_STRIP_RUNS = 30

_MATCHING = "({agent:String} = '' OR agent = {agent:String}) AND ({task:String} = '' OR task = {task:String})"
_LISTED = f"""
    SELECT * FROM flaky_tasks
    WHERE {_MATCHING} AND ({{all:Bool}} OR verdict IN ('flaky', 'broken'))
    ORDER BY indexOf(['flaky', 'broken', 'suspect', 'failing', 'stable'], verdict),
        failure_rate DESC, agent, task, strategy
    LIMIT {{limit:UInt32}}
"""
_COUNTS = f"""
    SELECT count() AS runs, countIf(NOT success) AS failures, uniqExact(agent, task) AS tasks,
        uniqExact(agent, task, ifNull(strategy, '')) AS histories
    FROM runs WHERE {_MATCHING} AND task IS NOT NULL
"""


@flaky.callback(invoke_without_command=True)
def list_(
    context: typer.Context,
    agent: AgentFilter = None,
    task: Annotated[str | None, typer.Option(help="Only this task, whatever its verdict.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also suspect tasks, and those that recovered.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most tasks to list.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Tell flaky tasks from broken ones."""
    if context.invoked_subcommand:
        refuse_early_options(context, agent, task, everything, as_json)
        return
    filters = {"agent": agent or "", "task": task or ""}
    with current_store(agent) as store:
        with store.database() as database:
            rows, total = database.query_with_total(_LISTED, all=everything or bool(task), limit=limit, **filters)
        counts = None if rows or as_json else store.query(_COUNTS, **filters)[0]
    if as_json:
        print_json(rows)
    elif counts:
        say(_plain_answer(**counts))
    else:
        _print_tasks(rows)
    if total > len(rows):
        warn(f"{total - len(rows):,} more: raise --limit to see them.")


@flaky.command()
def train(
    files: Annotated[
        list[Path] | None, typer.Argument(help='JSON Lines such as {"task": "t", "flaky": true}.', show_default=False)
    ] = None,
    agent: AgentName = None,
    as_json: AsJson = False,
) -> None:
    """Teach the flaky model from labels, and show how it does against the rules."""
    from strop.importers.labels import read_labels
    from strop_schemas.errors import BadEvent

    with store_to_add_to(agent) if files else current_store(agent, may_be_new=True) as store:
        agent = the_agent(store, agent)
        labels = {label.event_id: label for path in files or () for label in read_labels(path, agent)}
        learned_before = _model(store, agent)["labels"]
        # In order of their hashes, since a file sorted by label would make any model look good.
        new = store.append_new([labels[event_id] for event_id in sorted(labels)]) if labels else ()
        store.learn()
        for refusal in store.refusals(list(labels)):
            raise BadEvent(refusal["cause"])
        model = _model(store, agent)
    result = model | {"read": len(labels), "new": len(new), "learned": model["labels"] - learned_before}
    (print_json if as_json else _print_training)(result)


def _model(store: "Store", agent: str) -> dict[str, Any]:
    rows = store.query("SELECT * FROM flaky_models WHERE agent = {agent:String}", agent=agent)
    return rows[0] if rows else {"agent": agent, "judge": "rules", "labels": 0}


def _print_training(result: dict[str, Any]) -> None:
    if result["read"]:
        say(f"Read {counted(result['read'], 'label')}: {result['new']:,} new, {result['learned']:,} learned.")
    if result["new"] > result["learned"]:
        say("A label teaches nothing unless its task has both passed and failed.")
    if result["labels"]:
        say(
            f"On the last {counted(result['validated_labels'], 'label')} ({result['flaky_labels']:,} flaky), each "
            f"predicted before it was learned: model {percent(result['model_accuracy'])}, "
            f"rules {percent(result['rules_accuracy'])}."
        )
    else:
        say("The model has no labels yet.")
    say("The model judges this agent's tasks." if result["judge"] == "model" else "The rules judge this agent's tasks.")


def _plain_answer(runs: int, failures: int, tasks: int, histories: int) -> str:
    if not runs:
        return "No runs to judge: a run needs a task."
    extent = f"{counted(runs, 'run')} of {counted(tasks, 'task')}"
    if not failures:
        return f"Nothing is flaky: no failure in {extent}."
    if runs == histories:
        return f"Too few runs to tell: {failures:,} failed in {extent}, and no task ran twice under one strategy."
    if failures == runs:
        return f"Too few runs to tell flaky from broken: no pass in {extent}."
    return f"No task is known to be flaky or broken: {failures:,} failed in {extent}. --all lists suspects."


def _print_tasks(rows: list[dict[str, Any]]) -> None:
    print_table(
        ("Agent", "Task", "Strategy", "Verdict", "Confidence", "Severity", "Flip rate", "Kind", "Latest runs"),
        (
            (
                row["agent"],
                one_line(row["task"], 200),
                " ".join(filter(None, (row["strategy"], *row["other_slots"]))) or None,
                row["verdict"] + ", quarantined" * row["quarantined"],
                f"{row['confidence']:.0%}" if row["kind"] else None,
                row["severity"],
                percent(row["flip_rate"]),
                row["kind"],
                row["strip"][-_STRIP_RUNS:].replace("P", "."),
            )
            for row in rows
        ),
    )
