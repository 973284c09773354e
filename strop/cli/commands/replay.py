"""`strop replay`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from strop.cli.commands import AgentFilter, AsJson
from strop.cli.local_store import ExportFile, replayed
from strop.cli.output.replay import print_effects, print_replayed, print_states, print_verdict
from strop.cli.terminal import print_json
from strop.importers.toml_files import read_toml
from strop_schemas.audit import MOMENTS

app = typer.Typer()


@app.command()
def replay(
    export: ExportFile = None,
    check: Annotated[
        bool, typer.Option("--verify", help="Compare with the recorded decisions and the tables.")
    ] = False,
    policy: Annotated[Path | None, typer.Option(help="Show what this TOML policy would have decided.")] = None,
    until: Annotated[str, typer.Option(metavar="MOMENT", help=f"Stop at one of: {MOMENTS}.")] = "now",
    agent: AgentFilter = None,
    as_json: AsJson = False,
) -> None:
    """Fold the log again, changing nothing. Without --verify or --policy, show what is in force at its end."""
    from strop.app.audit import replay_states, try_policy, verify_log

    if check and policy:
        raise typer.BadParameter("give either --verify or --policy")
    if policy:
        effects = replayed(try_policy, export, settings=read_toml(policy), until=until, agent=agent)
        print_replayed(effects, print_effects, as_json)
    elif not check:
        print_replayed(replayed(replay_states, export, until=until, agent=agent), print_states, as_json)
    else:
        verdict = replayed(verify_log, export, until=until, agent=agent)
        print_json(asdict(verdict)) if as_json else print_verdict(verdict)
        raise typer.Exit(0 if verdict.verified else 1)
