"""Routing tables: from a run's context to a strategy."""

from collections.abc import Mapping
from math import isfinite

from msgspec import Struct

MOST_KEYS = 4
MOST_STRATEGIES = 8


def as_number(value: str) -> float | None:
    try:
        number = float(value)
    except ValueError:
        return None
    return number if isfinite(number) else None


class Range(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The numbers from `least` up to, but not including, `below`."""

    least: float | None = None
    below: float | None = None

    def __contains__(self, value: str) -> bool:
        number = as_number(value)
        return (
            number is not None
            and (self.least is None or self.least <= number)
            and (self.below is None or number < self.below)
        )

    def __str__(self) -> str:
        ends = [f"{word} {end:g}" for word, end in (("from", self.least), ("below", self.below)) if end is not None]
        return " to ".join(ends) or "any number"


# Every key must hold one of its values, or a number in its range.
Condition = dict[str, list[str] | Range]


def matches(condition: Condition, context: Mapping[str, str] | None) -> bool:
    for key, allowed in condition.items():
        if not context or (value := context.get(key)) is None or value not in allowed:
            return False
    return True


def describe(condition: Condition) -> str:
    """
    >>> describe({"topic": ["law", "math"], "length": Range(below=500)})
    'topic is law or math, and length is below 500'
    """
    return ", and ".join(
        f"{key} is {allowed if isinstance(allowed, Range) else ' or '.join(allowed)}"
        for key, allowed in condition.items()
    )


class Route(Struct, frozen=True, forbid_unknown_fields=True):
    when: Condition
    strategy: str


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    """The first route that matches decides."""

    routes: list[Route]
    otherwise: str

    def strategy_for(self, context: Mapping[str, str] | None) -> str:
        for route in self.routes:
            if matches(route.when, context):
                return route.strategy
        return self.otherwise


class Split(Struct, frozen=True):
    """The chances with which these contexts draw each strategy while a table is being learned."""

    when: Condition
    weights: dict[str, float]


def weights_for(splits: list[Split], context: Mapping[str, str] | None) -> dict[str, float] | None:
    """None where nothing is drawn."""
    for split in splits:
        if matches(split.when, context):
            return split.weights
    return None
