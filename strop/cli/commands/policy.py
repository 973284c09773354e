"""`strop policy`."""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from strop.cli.calling import call, call_all
from strop.cli.commands import AgentName, AsJson, Note
from strop.cli.terminal import print_json, print_table, say
from strop.formats import counted
from strop.importers.toml_files import read_toml
from strop_schemas.errors import StropError

app = typer.Typer(name="policy", help="Show and change an agent's thresholds and switches.", no_args_is_help=True)

AllAgents = Annotated[bool, typer.Option("--all", help="Every agent that the store knows now.")]

_LISTED_AGENTS = 10


@cache
def _setting_flags() -> list[Any]:
    """A flag for each field of `Policy`. Values stay text here, since the policy itself converts and checks them."""
    from strop_schemas.policy import Policy
    from strop_schemas.policy.ranges import range_of

    def carrier() -> None: ...

    parameters = []
    for name, field in Policy.model_fields.items():
        kind, rule = range_of(name), f"default {json.dumps(field.default)}"
        if field.annotation is bool:
            annotation: Any = Annotated[bool | None, typer.Option(help=f"{field.description} [{rule}]")]
        else:
            metavar = "JSON" if isinstance(field.default, tuple) else "VALUE"
            option = typer.Option(help=f"{field.description} [{kind}; {rule}]", metavar=metavar)
            annotation = Annotated[str | None, option]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    vars(carrier)["__signature__"] = inspect.Signature(parameters)
    flags = typer.Typer(add_completion=False)
    flags.command()(carrier)
    return typer.main.get_command(flags).params


def _value_of(flag: Any, given: Any) -> Any:
    try:
        return json.loads(given) if flag.metavar == "JSON" else given
    except (ValueError, RecursionError):
        raise StropError(f"{flag.opts[0]} must be a list in JSON") from None


class _SetCommand(TyperCommand):
    """Gains the settings' flags only when it is called, because making them imports pydantic."""

    def get_params(self, ctx: Any) -> list[Any]:
        return [*super().get_params(ctx), *_setting_flags()]

    def invoke(self, ctx: Any) -> Any:
        given = ((flag, ctx.params.pop(flag.name)) for flag in _setting_flags())
        ctx.obj = {flag.name: _value_of(flag, text) for flag, text in given if text is not None}
        return super().invoke(ctx)


@app.command()
def show(agent: AgentName = None, all_agents: AllAgents = False, as_json: AsJson = False) -> None:
    """Show an agent's policy, or with --all, where each agent departs from the defaults."""
    from strop.app.policy import get_policy, list_policies

    if all_agents and agent:
        raise StropError("give --agent or --all, not both")
    found = call_all(list_policies) if all_agents else [call(get_policy, agent=agent)]
    if as_json:
        print_json({it.agent: it.policy for it in found} if all_agents else found[0].policy)
    elif all_agents:
        changes = (", ".join(f"{name} = {json.dumps(it.policy[name])}" for name in it.departures) for it in found)
        print_table(
            ("agent", "departures"), [(it.agent, text or "none") for it, text in zip(found, changes, strict=True)]
        )
    else:
        defaults = {name: json.dumps(default) for name, default in found[0].departures.items()}
        rows = [(name, json.dumps(value), defaults.get(name, "")) for name, value in found[0].policy.items()]
        print_table(("setting", "value", "default, if changed"), rows, f"Policy of {found[0].agent or 'a new agent'}")


@app.command("set", cls=_SetCommand)
def set_settings(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Settings in TOML, under the names that `show` gives.")] = None,
    agent: AgentName = None,
    all_agents: AllAgents = False,
    profile: Annotated[str | None, typer.Option(help="Start from default, aggressive or development.")] = None,
    note: Note = None,
    as_json: AsJson = False,
) -> None:
    """Change settings. Flags win over the file, and both over a profile. All other settings stay as they are."""
    from strop.app.policy import checked, set_policy

    from_file = read_toml(file) if file else {}
    # Checked here too, so that a bad value creates no store.
    settings = checked(from_file | ({"profile": profile} if profile else {}) | context.obj)
    outcome = call(set_policy, agent=agent, all_agents=all_agents, settings=settings, note=note)
    if as_json:
        print_json(outcome.decisions)
        return
    if outcome.is_new_agent:
        say(f"{agent} is a new agent.")
    for decision in outcome.decisions[:_LISTED_AGENTS]:
        say(f"{decision.agent}: {decision.summary}")
    if not (changed := sum(decision.kind == "policy_changed" for decision in outcome.decisions)):
        say("Those were already in force.")
    elif all_agents:
        say(f"Changed {changed:,} of {counted(outcome.agents, 'agent')}.")
