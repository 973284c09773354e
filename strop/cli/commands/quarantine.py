"""`strop quarantine`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from strop.cli.calling import call, call_all, print_decisions
from strop.cli.commands import AgentFilter, AgentName, AsJson, Note, refuse_early_options
from strop.cli.commands.ingest import Encoding, Job, Repeats
from strop.cli.output.flaky import print_check, print_quarantines
from strop.cli.terminal import print_json, say, warn
from strop.importers.options import ReadOptions

app = typer.Typer(name="quarantine")


@app.callback(invoke_without_command=True)
def _without_command(context: typer.Context, agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Keep known flakes from blocking a build."""
    refuse_early_options(context, agent, as_json)
    if context.invoked_subcommand is None:
        list_(agent, as_json)


@app.command("list")
def list_(agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show the tests in quarantine."""
    from strop.app.quarantine import list_quarantines

    (print_json if as_json else print_quarantines)(call_all(list_quarantines, agent=agent))


@app.command()
def export(agent: AgentName = None, as_json: AsJson = False) -> None:
    """Print an agent's quarantined tests, and how each may fail, for `check --list`. --json gives only the names."""
    from strop.app.quarantine import list_excuses
    from strop.importers.quarantine_list import list_lines

    excuses = call(list_excuses, agent=agent)
    if as_json:
        print_json(list(dict.fromkeys(it.task for it in excuses)))
        return
    for line in list_lines(excuses):
        say(line)


@app.command()
def release(
    tasks: Annotated[list[str], typer.Argument(help="The tests to release.")],
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Free tests from quarantine. They return only if they fail in the same way again."""
    from strop.app.quarantine import release_tasks

    print_decisions(call(release_tasks, tasks=tasks, agent=agent, note=note or None), as_json)


@app.command()
def check(
    reports: Annotated[list[Path], typer.Argument(help="JUnit XML files, or folders of them.")],
    agent: AgentName = None,
    exported: Annotated[
        Path | None, typer.Option("--list", help="Go by this output of `export` (JSON if named .json), not the store.")
    ] = None,
    runner_status: Annotated[
        int | None, typer.Option(help="The test runner's exit status. Some runners leave failures out of reports.")
    ] = None,
    job: Job = None,
    repeated_names: Repeats = None,
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Exit 0 if the only failures are known flakes, and 1 otherwise. It logs nothing: `strop ingest` does that."""
    from strop.app.quarantine import list_excuses
    from strop.importers.build_check import check_build
    from strop.importers.folders import find_files
    from strop.importers.quarantine_list import read_list

    options = ReadOptions(job=job, repeated_names=repeated_names, encoding=encoding).checked()
    found, _ = find_files(reports)
    excuses = read_list(exported) if exported else call(list_excuses, agent=agent)
    result = check_build(found, options, excuses, runner_status)
    if as_json:
        print_json(asdict(result) | {"ok": result.ok})
    else:
        print_check(result)
    if any(it.signature is None and it.task in result.excused for it in excuses):
        warn(f"{exported} has only names, which excuse any error. `strop quarantine export` writes the errors too.")
    if result.ok and result.needs_runner_status:
        warn("This test runner leaves some failures out of its report: pass its exit status as --runner-status.")
    if not result.ok:
        raise typer.Exit(1)
