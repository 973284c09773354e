"""Finds what a user named, or says why the name will not do."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, TypeVar

from strop.formats import first_few, quoted
from strop_schemas import limits
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.store import Store

Match = TypeVar("Match")

_NEAREST = """
    SELECT agent FROM policies WHERE agent != {name:String}
    ORDER BY editDistance(lower(agent), lower({name:String})), agent LIMIT 5
"""


def the_only(found: Sequence[Match], missing: str, advice: str, describe: Callable[[Match], str]) -> Match:
    """Raises StropError: with `missing` if there is none, and with `advice` and the choices if there are several."""
    if not found:
        raise StropError(missing)
    if len(found) > 1:
        raise StropError(f"{advice}: it could be {first_few([describe(it) for it in found])}")
    return found[0]


def the_agent(store: "Store", name: str | None) -> str:
    """The agent that was named, or else the store's only one."""
    if name:
        return name
    agents = [str(row["agent"]) for row in store.query("SELECT agent FROM policies ORDER BY agent LIMIT 6")]
    if len(agents) != 1:
        raise StropError(f"name the agent with --agent{f': {first_few(agents)}' if agents else ''}")
    return agents[0]


def is_agent(store: "Store", name: str) -> bool:
    return bool(store.query("SELECT 1 FROM policies WHERE agent = {name:String}", name=name[: limits.NAME_CHARS + 1]))


def did_you_mean(store: "Store", name: str) -> str:
    """The end of a message that offers another agent with nearly this name. Empty if there is none."""
    name = name[: limits.NAME_CHARS]
    nearest = {row["agent"].lower(): row["agent"] for row in store.query(_NEAREST, name=name)}
    return "".join(f": did you mean {quoted(nearest[it])}?" for it in get_close_matches(name.lower(), nearest, 1, 0.7))
