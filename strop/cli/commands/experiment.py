"""`strop experiment`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from strop.cli.commands import AgentFilter, AgentName, AsJson, Note
from strop.cli.steering import submit
from strop.cli.terminal import print_json, say
from strop.experiments import display, lookup
from strop.formats import one_line, quoted
from strop.lookup import the_agent
from strop.stores import current_store, store_to_add_to
from strop_schemas.errors import BadEvent, StropError

app = typer.Typer()
experiment = typer.Typer(help="Compare strategies on randomised traffic.", no_args_is_help=True)
app.add_typer(experiment, name="experiment")

Name = Annotated[str, typer.Argument(help="The experiment's name.")]


@experiment.command()
def start(
    name: Name,
    strategies: Annotated[list[str], typer.Argument(help="Two or more strategies; the first is the baseline.")],
    agent: AgentName = None,
    slot: Annotated[str | None, typer.Option(help="Which of the agent's slots to fill.")] = None,
    config: Annotated[
        list[str] | None, typer.Option(metavar="STRATEGY=JSON", help="A JSON object, or @FILE. Once for each strategy.")
    ] = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="STRATEGY=NUMBER", help="A fixed split. Give one for every strategy.")
    ] = None,
    adaptive: Annotated[bool, typer.Option("--adaptive", help="Send more runs to the promising challengers.")] = False,
    sticky: Annotated[bool, typer.Option("--sticky", help="Keep each key, such as a user, on one strategy.")] = False,
    by_score: Annotated[bool, typer.Option("--by-score", help="Judge runs by their score, not by success.")] = False,
    min_sample: Annotated[int | None, typer.Option(help="Runs before any decision. [default: the policy's]")] = None,
    max_sample: Annotated[int | None, typer.Option(help="Runs at which it ends. [default: the policy's]")] = None,
    settle_runs: Annotated[
        int | None, typer.Option(help="Later runs to wait for corrections before a run counts. [default: the policy's]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start drawing the agent's strategy at random."""
    configs, weights = _by_strategy("--config", config), _by_strategy("--weight", weight)
    with store_to_add_to(agent) as store:
        submit(
            store,
            as_json,
            type="experiment_started",
            agent=the_agent(store, agent),
            experiment=name,
            baseline=strategies[0],
            strategies=strategies,
            slot=slot,
            configs=configs,
            weights=weights,
            allocation="adaptive" if adaptive else "fixed",
            sticky=sticky,
            outcome="score" if by_score else "success",
            min_sample=min_sample,
            max_sample=max_sample,
            settle_runs=settle_runs,
        )


@experiment.command("list")
def list_experiments(
    agent: AgentFilter = None,
    live: Annotated[bool, typer.Option("--live", help="Leave out those that have ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """List experiments, live ones first."""
    with current_store(agent) as store:
        rows = lookup.experiments(store, agent, live)
    if as_json:
        print_json(rows)
    elif rows:
        display.print_experiments(rows)
    else:
        say("No experiments. Start one: strop experiment start NAME BASELINE CHALLENGER")


@experiment.command()
def show(name: Name, agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show each strategy's figures, and what blocks a decision."""
    with current_store(agent) as store:
        row = lookup.experiment_in_detail(store, name, agent)
    (print_json if as_json else display.print_experiment)(row)


@experiment.command()
def stop(name: Name, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """End an experiment. Its slot goes back to the baseline."""
    with current_store(agent) as store:
        row = lookup.find_experiment(store, name, agent)
        if row["result"]:
            raise StropError(f"{one_line(name)} has already ended: {row['summary']}")
        submit(store, as_json, type="experiment_stopped", agent=row["agent"], experiment=name, note=note)


def _by_strategy(option: str, pairs: list[str] | None) -> dict[str, Any] | None:
    from strop_schemas import limits
    from strop_schemas.json_codec import load_json

    values = {}
    for pair in pairs or ():
        strategy, equals, text = pair.partition("=")
        if not equals or strategy in values:
            raise StropError(f"{option} takes STRATEGY=VALUE, once for each strategy: got {quoted(pair)}")
        raw = text.encode(errors="surrogateescape")
        if text.startswith("@"):
            with Path(text[1:]).open("rb") as file:
                raw = file.read(limits.RAW_EVENT_BYTES + 1)
        try:
            values[strategy] = load_json(raw)
        except BadEvent as error:
            raise StropError(f"{option} for {one_line(strategy, 60)}: {error}") from None
    return values or None
