"""`strop proposals`, `approve`, `reject` and `rollback`."""

from typing import Annotated

import typer

from strop.cli.calling import call, call_all, print_decisions
from strop.cli.commands import AgentFilter, AsJson, Note
from strop.cli.terminal import print_json, say

app = typer.Typer()

Proposal = Annotated[str, typer.Argument(help="A proposal's id or the start of it, or its experiment's name.")]


@app.command()
def proposals(
    agent: AgentFilter = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those that were applied or closed.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the strategies that wait for an approval, and why."""
    from strop.app.proposals import list_proposals
    from strop.cli.output.experiments import print_proposals

    found = call_all(list_proposals, agent=agent, everything=everything)
    if as_json:
        print_json(found)
    elif found:
        print_proposals(found)
    else:
        say("No proposals." if everything else "No open proposals.")


@app.command()
def approve(proposal: Proposal, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Apply a proposed strategy, or one that was rolled back."""
    from strop.app.proposals import approve_proposal

    print_decisions(call(approve_proposal, proposal=proposal, agent=agent, note=note), as_json)


@app.command()
def reject(proposal: Proposal, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Close a proposal. Its strategy leaves the experiment, or its retrial."""
    from strop.app.proposals import reject_proposal

    print_decisions(call(reject_proposal, proposal=proposal, agent=agent, note=note), as_json)


@app.command()
def rollback(
    decision: Annotated[str | None, typer.Argument(help="A strategy_applied decision's id, or its start.")] = None,
    cycle: Annotated[int | None, typer.Option(min=1, help="Undo every application of this cycle instead.")] = None,
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Undo an application, or all of a cycle's. Strop does not try it again by itself."""
    from strop.app.proposals import roll_back_strategy

    print_decisions(call(roll_back_strategy, decision_id=decision, cycle=cycle, agent=agent, note=note), as_json)
