"""Finds what a user named, or says why the name will not do."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import TypeVar

from strop.app.core.session import Session
from strop.formats import first_few, quoted
from strop_schemas.errors import Ambiguous, NotFound

Match = TypeVar("Match")

_NEAREST = """
    SELECT agent FROM policies
    ORDER BY agent != {name:String}, editDistance(lower(agent), lower({name:String})), agent LIMIT 5
"""
_CONTEXT_KEYS = """
    SELECT DISTINCT arrayJoin(keys) AS key FROM (
        SELECT context.keys AS keys FROM run_rows WHERE agent = {agent:String}
        ORDER BY log_partition DESC, log_offset DESC LIMIT 10000
    )
"""


def the_only(found: Sequence[Match], missing: str, advice: str, describe: Callable[[Match], str]) -> Match:
    """Raises NotFound with `missing`, or Ambiguous with `advice` and the choices."""
    if not found:
        raise NotFound(missing)
    if len(found) > 1:
        raise Ambiguous(f"{advice}: it could be {first_few([describe(it) for it in found])}")
    return found[0]


def the_agent(session: Session, name: str | None) -> str:
    """The agent that was named, or else the only one that the caller can see."""
    if name:
        return name
    agents = [str(row["agent"]) for row in session.query("SELECT agent FROM policies ORDER BY agent LIMIT 6")]
    if len(agents) != 1:
        raise Ambiguous(f"name the agent with --agent{f': {first_few(agents)}' if agents else ''}")
    return agents[0]


def check_agent(session: Session, name: str, may_be_new: bool) -> None:
    """An unknown name is an error, unless it `may_be_new`. Either way the caller hears of a name that is close."""
    if name in session.known_agents:
        return
    nearest = [row["agent"] for row in session.query(_NEAREST, name=name)]
    if name in nearest:
        session.known_agents.add(name)
        return
    hint = _hint(name, nearest)
    if not may_be_new:
        raise NotFound(f"no agent is named {quoted(name)}{hint}")
    if hint:
        session.notify(f"{quoted(name)} is a new agent{hint}")


def check_context_keys(session: Session, agent: str, keys: Sequence[str]) -> None:
    """A key may be new, so one that is only close to a known one gets a notice."""
    known = [row["key"] for row in session.query(_CONTEXT_KEYS, agent=agent)] if keys else []
    for key in keys:
        if key not in known and (hint := _hint(key, known)):
            session.notify(f"the agent's runs do not have the context key {quoted(key)}{hint}")


def _hint(name: str, known: Sequence[str]) -> str:
    spellings = {it.lower(): it for it in known}
    close = get_close_matches(name.lower(), spellings, 1, 0.7)
    return f": did you mean {quoted(spellings[close[0]])}?" if close else ""
