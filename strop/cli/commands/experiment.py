"""`strop experiment`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from strop.cli.calling import call, call_all, print_decisions
from strop.cli.commands import AgentFilter, AgentName, AsJson, Note
from strop.cli.terminal import print_json, say
from strop.formats import one_line, quoted, ramp_of
from strop_schemas.contexts import condition_of
from strop_schemas.errors import BadEvent, StropError

app = typer.Typer(name="experiment", help="Compare strategies on randomised traffic.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The experiment's name.")]
Weights = Annotated[
    list[str] | None,
    typer.Option("--weight", metavar="STRATEGY=NUMBER", help="A fixed split. Give one for every strategy."),
]
Ramp = Annotated[
    str | None,
    typer.Option(metavar="PERCENTS", help="The challengers' share at each stage, such as 5,25,50. It rises once safe."),
]
Many = list[str] | None


@app.command()
def start(
    name: Name,
    strategies: Annotated[list[str], typer.Argument(help="Two or more strategies; the first is the baseline.")],
    agent: AgentName = None,
    slot: Annotated[str | None, typer.Option(help="Which of the agent's slots to fill.")] = None,
    config: Annotated[
        Many, typer.Option(metavar="STRATEGY=JSON", help="A JSON object, or @FILE. Once for each strategy.")
    ] = None,
    goal: Annotated[
        Literal["score", "cost", "speed"], typer.Option(help="Win by being better, or as good and cheaper or quicker.")
    ] = "score",
    weight: Weights = None,
    ramp: Ramp = None,
    adaptive: Annotated[bool, typer.Option("--adaptive", help="Send more runs to the promising challengers.")] = False,
    sticky: Annotated[bool, typer.Option("--sticky", help="Keep each key, such as a user, on one strategy.")] = False,
    by_score: Annotated[bool, typer.Option("--by-score", help="Judge runs by their score, not by success.")] = False,
    score: Annotated[str | None, typer.Option(metavar="NAME", help="Judge runs by this one of their scores.")] = None,
    limit: Annotated[
        Many,
        typer.Option(metavar="BOUND", help="Drop a challenger past it: 'refund<=5', 'cost_usd<=3x', 'pattern.ID<=1%'."),
    ] = None,
    where: Annotated[
        Many, typer.Option(metavar="KEY=VALUE", help="Only runs with this context. Repeat a key for more values.")
    ] = None,
    per: Annotated[
        Many, typer.Option(metavar="KEY", help="Learn a strategy for each value of this context key.")
    ] = None,
    table: Annotated[
        Many, typer.Option(metavar="STRATEGY=JSON", help="A challenger that is a routing table, or @FILE.")
    ] = None,
    min_sample: Annotated[int | None, typer.Option(help="Runs before any decision. [default: the policy's]")] = None,
    max_sample: Annotated[int | None, typer.Option(help="Runs at which it ends. [default: the policy's]")] = None,
    settle_runs: Annotated[
        int | None, typer.Option(help="Later runs to wait for corrections before a run counts. [default: the policy's]")
    ] = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Start drawing the agent's strategy at random."""
    from strop.app.experiments.actions import start_experiment

    outcome = call(
        start_experiment,
        agent=agent,
        experiment=name,
        strategies=strategies,
        slot=slot,
        configs=_by_strategy("--config", config),
        goal=goal,
        weights=_by_strategy("--weight", weight),
        ramp=None if ramp is None else ramp_of(ramp),
        allocation="adaptive" if adaptive else "fixed",
        sticky=sticky,
        outcome="score" if by_score else "success",
        score_name=score,
        limits=limit,
        where=condition_of(where or ()),
        per=per,
        tables=_by_strategy("--table", table),
        min_sample=min_sample,
        max_sample=max_sample,
        settle_runs=settle_runs,
        note=note,
    )
    print_decisions(outcome, as_json)


@app.command("list")
def list_experiments(
    agent: AgentFilter = None,
    live: Annotated[bool, typer.Option("--live", help="Leave out those that have ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """List experiments, live ones first."""
    from strop.app import experiments
    from strop.cli.output.experiments import print_experiments

    found = call_all(experiments.list_experiments, agent=agent, live=live)
    if as_json:
        print_json(found)
    elif found:
        print_experiments(found)
    else:
        say("No experiments. Start one: strop experiment start NAME BASELINE CHALLENGER")


@app.command()
def show(name: Name, agent: AgentFilter = None, as_json: AsJson = False) -> None:
    """Show each strategy's figures, and what blocks a decision."""
    from strop.app.experiments import get_experiment
    from strop.cli.output.experiments import print_experiment

    (print_json if as_json else print_experiment)(call(get_experiment, experiment=name, agent=agent))


@app.command("set")
def set_shares(
    name: Name,
    weight: Weights = None,
    ramp: Ramp = None,
    agent: AgentFilter = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Change the shares of a live experiment, to a fixed split or to a new ramp."""
    from strop.app.experiments.actions import set_experiment

    shares = {"weights": _by_strategy("--weight", weight), "ramp": None if ramp is None else ramp_of(ramp)}
    print_decisions(call(set_experiment, experiment=name, agent=agent, note=note, **shares), as_json)


@app.command()
def stop(name: Name, agent: AgentFilter = None, note: Note = None, as_json: AsJson = False) -> None:
    """End an experiment. Its slot goes back to the baseline."""
    from strop.app.experiments.actions import stop_experiment

    print_decisions(call(stop_experiment, experiment=name, agent=agent, note=note), as_json)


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
