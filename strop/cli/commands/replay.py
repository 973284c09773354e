"""`strop replay`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strop.auditing import MOMENTS, ExportFile, auditing, print_json_list, require_agent, stop_if_damaged
from strop.cli.commands import AgentFilter, AsJson
from strop.cli.policy_input import read_policy
from strop.cli.terminal import print_json
from strop.display.replay import print_outcomes, print_states, print_verdict

if TYPE_CHECKING:
    from strop_streams.audit.history import Finding
    from strop_streams.audit.locate import Suspect
    from strop_streams.audit.replay import Audit

app = typer.Typer()


@app.command()
def replay(
    export: ExportFile = None,
    check: Annotated[bool, typer.Option("--verify", help="Compare with the recorded decisions.")] = False,
    policy: Annotated[Path | None, typer.Option(help="Show what this TOML policy would have decided.")] = None,
    until: Annotated[str, typer.Option(metavar="MOMENT", help=f"Stop at one of: {MOMENTS}.")] = "now",
    agent: AgentFilter = None,
    as_json: AsJson = False,
) -> None:
    """Fold the log again, changing nothing. Without --verify or --policy, show what is in force at its end."""
    from strop_streams.audit.moments import parse_moment
    from strop_streams.audit.states import states
    from strop_streams.audit.verify import verify
    from strop_streams.audit.what_if import what_if

    if check and policy:
        raise typer.BadParameter("give either --verify or --policy")
    settings = read_policy(policy) if policy else None
    with auditing(export) as audit:
        moment, agents = parse_moment(until, audit.history), [agent] if agent else []
        moment = moment.for_agent(agent) if agent else moment
        if check:
            verdict, suspects = verify(audit, moment, agents)
            if suspects and not export and (exact := _narrowed(audit, suspects[0])):
                verdict.findings.insert(len(audit.history.damage), exact)
        else:
            require_agent(audit, agent)
            if settings is not None:
                (print_json_list if as_json else print_outcomes)(what_if(audit, settings, moment, agents))
            else:
                (print_json_list if as_json else print_states)(states(audit, moment, agents))
            stop_if_damaged(audit)
            return
    if as_json:
        print_json({"verified": not verdict.findings} | asdict(verdict))
    else:
        print_verdict(verdict)
    if verdict.findings:
        raise typer.Exit(1)


def _narrowed(audit: "Audit", suspect: "Suspect") -> "Finding | None":
    from strop_streams.audit.narrow import narrow
    from strop_streams.settings import Settings

    return narrow(audit, suspect, Settings.from_environment())
