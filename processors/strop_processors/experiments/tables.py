"""Builds the table that a challenger would serve, on top of what serves now."""

from collections.abc import Mapping

import msgspec

from strop_schemas import limits
from strop_schemas.events.experiments import ExperimentStarted
from strop_schemas.routing import Condition, Route, Table, describe
from strop_schemas.strategies import Config, Routing, Strategy


def overlay(name: str, table: Table, where: Condition, base: Strategy, configs: Mapping[str, Config]) -> Strategy:
    """`table` serves the contexts in `where`, and `base` the rest, as well as those that the table leaves to it.

    >>> overlay("t", Table([], "b"), {"tier": ["pro"]}, Strategy("a"), {}).routing.table
    Table(routes=[Route(when={'tier': ['pro']}, strategy='b')], otherwise='a')
    """
    routes = [Route(where | route.when, route.strategy) for route in table.routes]
    beneath = base.routing.table if base.routing else Table([], base.name)
    if table.otherwise != base.name:
        beneath = (
            Table([Route(where, table.otherwise), *beneath.routes], beneath.otherwise)
            if where
            else Table([], table.otherwise)
        )
    whole = Table(routes + beneath.routes, beneath.otherwise)
    known = base.configs | dict(configs)
    named = dict.fromkeys((whole.otherwise, *(route.strategy for route in whole.routes)))
    return Strategy(name, {}, Routing(whole, {it: known[it] for it in named if known.get(it)}))


def strategies_of(event: ExperimentStarted, serving: Strategy | None) -> dict[str, Strategy]:
    """By name. The baseline, and whatever its table names, keep the config with which they serve."""
    inherited = serving if serving and serving.name == event.baseline else None
    configs = (inherited.configs if inherited else {}) | event.configs
    base = Strategy(event.baseline, configs.get(event.baseline, {}), inherited.routing if inherited else None)
    where = msgspec.convert(event.where, Condition, from_attributes=True)

    def challenger(name: str) -> Strategy:
        if written := event.tables.get(name):
            routes = msgspec.convert(written.routes, list[Route], from_attributes=True)
            return overlay(name, Table(routes, written.otherwise or base.name), where, base, configs)
        if where and not event.per:
            label = f"{name} where {describe(where)}"[: limits.NAME_CHARS]
            return overlay(label, Table([], name), where, base, configs)
        return Strategy(name, configs.get(name, {}))

    return {name: base if name == base.name else challenger(name) for name in event.strategies}
