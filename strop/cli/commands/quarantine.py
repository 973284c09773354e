"""`strop quarantine`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from strop.cli.commands import AgentFilter, AgentName, AsJson, Note, refuse_early_options
from strop.cli.steering import as_json_values
from strop.cli.terminal import print_json, print_table, printable, say, warn
from strop.formats import counted, one_line
from strop.lookup import the_agent
from strop.stores import current_store

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()
quarantine = typer.Typer()
app.add_typer(quarantine, name="quarantine")

_NAMED_TASKS = 50


@quarantine.callback(invoke_without_command=True)
def _without_command(context: typer.Context, agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Keep flaky and environmental failures from blocking a build."""
    refuse_early_options(context, agent, as_json)
    if context.invoked_subcommand is None:
        list_(agent, as_json)


@quarantine.command("list")
def list_(agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show the tasks in quarantine."""
    with current_store(agent) as store:
        rows = _quarantines(store, agent)
    if as_json:
        print_json(rows)
    elif not rows:
        say("No task is in quarantine.")
    else:
        print_table(
            ("Agent", "Task", "Cause", "Pattern", "Since", "Expires", "Note"),
            (
                (
                    *(row["agent"], one_line(row["task"], 200), row["cause"], row["pattern_id"]),
                    *(row[name] and row[name][:16] for name in ("since", "expires")),
                    "now fails every run" * row["broken"],
                )
                for row in rows
            ),
        )


@quarantine.command()
def export(agent: AgentName = None, as_json: AsJson = False) -> None:
    """Print an agent's quarantined tasks, one a line. CI and `check --list` read that."""
    with current_store(agent, may_be_new=True) as store:
        tasks = [row["task"] for row in _quarantines_of_one(store, agent)]
    if as_json:
        print_json(tasks)
        return
    for task in tasks:
        if task.splitlines() == [printable(task)]:
            say(task)
        else:
            warn(f"Left out, because only --json can hold its name: {one_line(task)}")


@quarantine.command()
def release(
    tasks: Annotated[list[str], typer.Argument(help="The tasks to release.")],
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Free tasks from quarantine. They return only if they fail in the same way again."""
    from strop_schemas.errors import StropError
    from strop_schemas.events.flaky import QuarantineReleased
    from strop_schemas.json_codec import parse_fields

    with current_store(agent) as store:
        rows, events = _quarantines(store, agent), []
        for task in dict.fromkeys(tasks):
            agents = [row["agent"] for row in rows if row["task"] == task]
            if len(agents) != 1:
                problem = (
                    "is quarantined by several agents: name one with --agent" if agents else "is not in quarantine"
                )
                raise StropError(f"{one_line(task)!r} {problem}")
            fields = {"type": "quarantine_released", "task": task, "note": note or None}
            events.append(cast(QuarantineReleased, parse_fields(fields, agents[0])))
        decisions = store.submit(events)
    if as_json:
        print_json(as_json_values(decisions))
        return
    for decision in decisions:
        say(one_line(decision.summary, 300))


@quarantine.command()
def check(
    reports: Annotated[list[Path], typer.Argument(help="JUnit XML.")],
    agent: AgentName = None,
    exported: Annotated[
        Path | None, typer.Option("--list", help="Go by this output of `export` (JSON if named .json), not the store.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Exit 0 if only quarantined tests failed, and 1 otherwise. It logs nothing: `strop ingest` does that."""
    from strop.quarantine_check import check_reports, read_exported

    broken: set[str] = set()
    if exported:
        quarantined = read_exported(exported)
    else:
        with current_store(agent, may_be_new=True) as store:
            rows = _quarantines_of_one(store, agent)
        quarantined, broken = {row["task"] for row in rows}, {row["task"] for row in rows if row["broken"]}
    result = check_reports(reports, quarantined)
    if as_json:
        print_json(result._asdict() | {"ok": result.ok})
    else:
        for label, tasks in ("FAILED", result.blocking), ("quarantined", result.excused):
            for task in tasks[:_NAMED_TASKS]:
                say(f"{label:<12}{one_line(task, 300)}{' (now fails every run)' * (task in broken)}")
        for name in result.empty_reports:
            say(f"{'EMPTY':<12}{name} holds no test that ran")
        say(
            f"{counted(result.tests, 'test')}: {len(result.blocking):,} failed, "
            f"{len(result.excused):,} failed in quarantine, {len(result.passed_on_retry):,} passed on retry."
        )
    if not result.ok:
        raise typer.Exit(1)


def _quarantines(store: "Store", agent: str | None) -> list[dict[str, Any]]:
    sql = "SELECT * FROM quarantines WHERE {agent:String} IN ('', agent) ORDER BY agent, task"
    return store.query(sql, agent=agent or "")


def _quarantines_of_one(store: "Store", agent: str | None) -> list[dict[str, Any]]:
    """With nothing in quarantine, as in a project's first build, there is no need to ask whose list is meant."""
    rows = _quarantines(store, agent)
    if rows:
        the_agent(store, agent)
    return rows
