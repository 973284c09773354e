"""People name a decision by the start of its id."""

from collections.abc import Mapping
from typing import TypeVar

from strop_schemas.errors import StropError

Found = TypeVar("Found")


def the_decision(prefix: str, matches: Mapping[str, Found]) -> Found:
    """The only one of the decisions, by id, that the prefix matched."""
    if not matches:
        raise StropError(f"no decision has an id that starts with {prefix[:80]!r}")
    if len(matches) > 1:
        raise StropError(f"several decisions start with {prefix!r}, such as {', '.join(matches)}")
    return next(iter(matches.values()))
