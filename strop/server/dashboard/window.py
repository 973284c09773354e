"""A stretch of the log that pages read runs from, so that their cost does not grow with the store."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, cast

from strop.formats import Row
from strop.server.dashboard.visit import Listing, Visit
from strop_streams.store import Store

WINDOW_EVENTS = 200_000

# These work their figures out from runs. Under their own SQL, they see the window's runs instead of all.
_DERIVED_VIEWS = {
    name: (files("strop_streams") / "sql" / "views" / f"{name}.sql").read_text("utf-8")
    for name in ("flaky_tasks", "pattern_concentrations", "pattern_effects", "patterns")
}
# A pattern's trend depends on its agent's latest run, even if that lies outside the window.
_OF_SILENT_AGENTS = """
UNION ALL SELECT * FROM run_positions WHERE agent IN (
    SELECT agent FROM reports
    WHERE kind = 'pattern' AND agent NOT IN (SELECT agent FROM run_positions WHERE {in_window})
)"""
# Read in the order of the table's key, so it stops at the first row that it finds.
_EDGE = """(
    SELECT '{name}' AS edge, log_partition, log_offset FROM run_positions WHERE {where}
    ORDER BY log_partition {direction}, log_offset {direction} LIMIT 1
)"""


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
        sql, named = self._narrowed(sql)
        return self.store.query(sql, **named, **parameters)

    def listing(self, visit: Visit, sql: str, values: Mapping[str, Any], order: str) -> Listing:
        sql, named = self._narrowed(sql)
        return visit.listing(sql, {**named, **values}, order)

    def as_store(self) -> Store:
        """For readers that are shared with the commands, and call nothing but `query`."""
        return cast(Store, self)

    def _narrowed(self, sql: str) -> tuple[str, dict[str, str]]:
        """The query, and the parameters that it has gained."""
        views = {name: text for name, text in _DERIVED_VIEWS.items() if re.search(rf"\bFROM {name}\b", sql)}
        if not views and not re.search(r"\bFROM runs\b", sql):
            return sql, {}
        sources = {name: f"SELECT * FROM {name} WHERE {self._condition()}" for name in ("runs", "run_positions")}
        if "patterns" in views and self.has_newer:
            del sources["run_positions"]
        elif "patterns" in views and not self.agent:
            sources["run_positions"] += _OF_SILENT_AGENTS.format(in_window=self._condition())
        shadows = ", ".join(f"{name} AS (\n{text}\n)" for name, text in (sources | views).items())
        return f"WITH {shadows} {sql}", {"window_agent": self.agent} if self.agent else {}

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
    window = Window(visit.store, agent)
    if visit.text("history") == "all":
        return window
    partitions: dict[int, dict[str, int]] = {}
    for row in _edges_of_agent(visit.store, agent, near_place) if agent else _edges_of_fleet(visit.store):
        partitions.setdefault(row["log_partition"], {})[row["edge"]] = row["log_offset"]
    window.bounds, length = {}, WINDOW_EVENTS // max(1, len(partitions))
    for partition, edges in partitions.items():
        first, last = edges.get("first", 0), edges.get("last", 0)
        end = max(edges["near"] + round(after * length), first + length - 1) if "near" in edges else last
        end = min(end, last) - visit.number("older") * length
        if end >= first:
            window.bounds[partition] = (max(first, end - length + 1), end)
        window.has_older |= end - length >= first
        window.has_newer |= end < last
    return window


def _edges_of_agent(store: Store, agent: str, place: int | None) -> list[Row]:
    mine = "agent = {agent:String}"
    edges = [("first", mine, "ASC"), ("last", mine, "DESC")]
    if place is not None:
        edges.append(("near", f"{mine} AND place >= {place}", "ASC"))
    return store.query(_union(edges), agent=agent)


def _edges_of_fleet(store: Store) -> list[Row]:
    partitions = store.query("SELECT log_partition FROM run_positions GROUP BY log_partition")
    edges = [("last", f"log_partition = {row['log_partition']}", "DESC") for row in partitions]
    return store.query(_union(edges)) if edges else []


def _union(edges: list[tuple[str, str, str]]) -> str:
    return " UNION ALL ".join(_EDGE.format(name=name, where=where, direction=way) for name, where, way in edges)
