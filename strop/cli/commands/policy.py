"""`strop policy`."""

import inspect
import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from strop.cli.commands import AgentName, AsJson
from strop.cli.policy_input import checked, read_toml
from strop.cli.steering import as_json_values
from strop.cli.terminal import print_json, print_table, say
from strop.formats import counted
from strop.lookup import the_agent
from strop.stores import current_store, store_to_add_to
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.store import Store

app = typer.Typer()
policy = typer.Typer(help="Show and change an agent's thresholds and switches.", no_args_is_help=True)
app.add_typer(policy, name="policy")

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


class _SetCommand(TyperCommand):
    """Gains the settings' flags only when it is called, because making them imports pydantic."""

    def get_params(self, ctx: Any) -> list[Any]:
        return [*super().get_params(ctx), *_setting_flags()]

    def invoke(self, ctx: Any) -> Any:
        given = {flag.name: ctx.params.pop(flag.name) for flag in _setting_flags()}
        ctx.obj = {name: value for name, value in given.items() if value is not None}
        return super().invoke(ctx)


@policy.command()
def show(agent: AgentName = None, all_agents: AllAgents = False, as_json: AsJson = False) -> None:
    """Show an agent's policy, or with --all, where each agent departs from the defaults."""
    from strop_schemas.policy import DEFAULT_POLICY

    defaults = DEFAULT_POLICY.model_dump(mode="json")
    with current_store(agent) as store:
        if all_agents or agent or store.query("SELECT 1 FROM policies LIMIT 1"):
            policies = _policies(store, _one_or_all(store, agent, all_agents))
        else:
            policies = {"a new agent": defaults}
    if all_agents and as_json:
        print_json(policies)
    elif all_agents:
        print_table(("agent", "departures"), [(name, _changes(defaults, it)) for name, it in policies.items()])
    else:
        ((name, settings),) = policies.items()
        if as_json:
            print_json(settings)
            return
        rows = [
            (setting, json.dumps(value), "" if value == defaults.get(setting) else json.dumps(defaults.get(setting)))
            for setting, value in settings.items()
        ]
        print_table(("setting", "value", "default, if changed"), rows, f"Policy of {name}")


@policy.command("set", cls=_SetCommand)
def set_policy(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Settings in TOML, under the names that `show` gives.")] = None,
    agent: AgentName = None,
    all_agents: AllAgents = False,
    profile: Annotated[str | None, typer.Option(help="Start from default, aggressive or development.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change settings. Flags win over the file, and both over a profile. All other settings stay as they are."""
    from strop_schemas.events.policy import PolicySet
    from strop_schemas.json_codec import parse_fields

    settings = checked((read_toml(file) if file else {}) | ({"profile": profile} if profile else {}), context.obj)
    with store_to_add_to(agent) as store:
        only = _one_or_all(store, agent, all_agents)
        known = _policies(store, only)
        if not (agents := [only] if only else list(known)):
            raise StropError("the store has no agents yet: name one with --agent")
        events = [parse_fields({"type": "policy_set", "agent": name} | settings) for name in agents]
        decisions = store.submit([event for event in events if isinstance(event, PolicySet)])
    if as_json:
        print_json(as_json_values(decisions))
        return
    if only and not known:
        say(f"{only} is a new agent.")
    for decision in decisions[:_LISTED_AGENTS]:
        say(f"{decision.agent}: {decision.summary}")
    changed = sum(decision.kind == "policy_changed" for decision in decisions)
    if all_agents or not changed:
        say(f"Changed {changed:,} of {counted(len(agents), 'agent')}." if changed else "Those were already in force.")


def _one_or_all(store: "Store", agent: str | None, all_agents: bool) -> str | None:
    if all_agents and agent:
        raise StropError("give --agent or --all, not both")
    return None if all_agents else the_agent(store, agent)


def _policies(store: "Store", agent: str | None) -> dict[str, dict[str, Any]]:
    rows = store.query("SELECT * FROM policies WHERE {agent:String} IN ('', agent) ORDER BY agent", agent=agent or "")
    return {row["agent"]: json.loads(row["policy"]) for row in rows}


def _changes(defaults: dict[str, Any], settings: dict[str, Any]) -> str:
    changes = [f"{name} = {json.dumps(value)}" for name, value in settings.items() if value != defaults.get(name)]
    return ", ".join(changes) or "none"
