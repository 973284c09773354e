"""`strop proposals`, `approve`, `reject` and `rollback`."""

from typing import Annotated

import typer

from strop.cli.commands import AgentFilter, AsJson, Note
from strop.cli.steering import submit
from strop.cli.terminal import print_json, say
from strop.experiments import display, lookup
from strop.lookup import the_agent
from strop.stores import current_store
from strop_schemas.errors import StropError

app = typer.Typer()

Proposal = Annotated[str, typer.Argument(help="A proposal's id or the start of it, or its experiment's name.")]


@app.command()
def proposals(
    agent: AgentFilter = None,
    everything: Annotated[bool, typer.Option("--all", help="Also those that were applied or closed.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the strategies that wait for an approval, and why."""
    with current_store(agent) as store:
        rows = lookup.proposals(store, agent, everything)
    if as_json:
        print_json(rows)
    elif rows:
        display.print_proposals(rows)
    else:
        say("No proposals." if everything else "No open proposals.")


@app.command()
def approve(proposal: Proposal, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Apply a proposed strategy, or one that was rolled back."""
    _answer("proposal_approved", proposal, agent, note, as_json)


@app.command()
def reject(proposal: Proposal, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """Close a proposal. Its strategy leaves the experiment."""
    _answer("proposal_rejected", proposal, agent, note, as_json)


@app.command()
def rollback(
    decision: Annotated[str | None, typer.Argument(help="A strategy_applied decision's id, or its start.")] = None,
    cycle: Annotated[int | None, typer.Option(min=1, help="Undo every application of this cycle instead.")] = None,
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Undo an application, or all of a cycle's."""
    if (decision is None) == (cycle is None):
        raise StropError("name either a decision or a --cycle: strop proposals --all shows what was applied")
    with current_store(agent) as store:
        if decision is not None:
            found = lookup.find_application(store, decision, agent)
            agent, decision = found["agent"], found["decision_id"]
        agent = the_agent(store, agent)
        if not store.query("SELECT slot FROM strategies WHERE agent = {agent:String}", agent=agent):
            raise StropError(f"nothing was ever applied for the agent {agent!r}")
        submit(store, as_json, type="rollback_requested", agent=agent, decision_id=decision, cycle=cycle, note=note)


def _answer(event_type: str, reference: str, agent: str | None, note: str | None, as_json: bool) -> None:
    with current_store(agent) as store:
        proposal = lookup.find_proposal(store, reference, agent)
        which = {name: proposal[name] for name in ("agent", "experiment", "strategy")}
        submit(store, as_json, type=event_type, note=note, **which)
