"""A stretch of the log that pages read runs from, so that their cost does not grow with the store."""

import re
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, cast

from strop.dashboard.visit import Row, Visit
from strop_streams.store import Store

WINDOW_EVENTS = 250_000

# These work their figures out from `runs`. Under their own SQL, they see the window's runs instead of all.
_DERIVED_VIEWS = {
    name: (files("strop_streams") / "sql" / "views" / f"{name}.sql").read_text("utf-8")
    for name in ("flaky_tasks", "pattern_concentrations", "pattern_effects")
}
_EXTENT = """
SELECT log_partition, min(first_offset) AS first, max(last_offset) AS last,
    minIfOrNull(first_offset, last_place >= {place:UInt64}) AS near
FROM run_extents WHERE agent = {agent:String} GROUP BY log_partition
"""
_FLEET_EXTENT = "SELECT log_partition, first_offset AS first, last_offset AS last, NULL AS near FROM partition_extents"
_BEYOND_ANY_PLACE = 2**63


@dataclass
class Window:
    store: Store
    agent: str = ""
    # For each partition, the first and the last offset. None for the whole log.
    bounds: dict[int, tuple[int, int]] | None = None
    has_older: bool = False
    has_newer: bool = False

    @property
    def events(self) -> int:
        return WINDOW_EVENTS

    @property
    def is_partial(self) -> bool:
        return self.has_older or self.has_newer

    def query(self, sql: str, /, **parameters: Any) -> list[Row]:
        """As `Store.query`, with `runs` holding only the window's runs, and only its agent's if it has one."""
        views = {name: text for name, text in _DERIVED_VIEWS.items() if re.search(rf"\bFROM {name}\b", sql)}
        if not views and not re.search(r"\bFROM runs\b", sql):
            return self.store.query(sql, **parameters)
        views = {"runs": f"SELECT * FROM runs WHERE {self._condition()}"} | views
        shadows = ", ".join(f"{name} AS (\n{text}\n)" for name, text in views.items())
        named = {"window_agent": self.agent} if self.agent else {}
        return self.store.query(f"WITH {shadows} {sql}", **named, **parameters)

    def as_store(self) -> Store:
        """For readers that are shared with the commands, and call nothing but `query`."""
        return cast(Store, self)

    def _condition(self) -> str:
        of_agent = "agent = {window_agent:String}" if self.agent else "true"
        if self.bounds is None:
            return of_agent
        ranges = (f"log_partition = {at} AND log_offset BETWEEN {a} AND {b}" for at, (a, b) in self.bounds.items())
        return f"{of_agent} AND ({' OR '.join(ranges) or 'false'})"


def window_of(visit: Visit, agent: str = "", near_place: int | None = None, after: float = 0.0) -> Window:
    """It ends at the latest run, or else near an agent's event, with the share `after` of it lying beyond that.

    In the URL, `older=N` moves it N lengths back, and `history=all` widens it to the whole log.
    """
    if visit.text("history") == "all":
        return Window(visit.store, agent)
    place = _BEYOND_ANY_PLACE if near_place is None else near_place
    extents = visit.store.query(_EXTENT, agent=agent, place=place) if agent else visit.store.query(_FLEET_EXTENT)
    length, window = WINDOW_EVENTS // max(1, len(extents)), Window(visit.store, agent)
    window.bounds = {}
    for extent in extents:
        first, last = extent["first"], extent["last"]
        end = last if extent["near"] is None else max(extent["near"] + round(after * length), first + length - 1)
        end = min(end, last) - visit.number("older") * length
        if end >= first:
            window.bounds[extent["log_partition"]] = (max(first, end - length + 1), end)
        window.has_older |= end - length >= first
        window.has_newer |= end < last
    return window
