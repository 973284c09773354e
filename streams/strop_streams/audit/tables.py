"""Compares the tables with the log that they were made from."""

import json
from collections.abc import Callable, Mapping

from strop_schemas.audit import Finding
from strop_schemas.errors import StropError, Unreachable
from strop_streams.audit.history import MOST_FINDINGS, StoredHistory
from strop_streams.base_store import Store
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import table_names
from strop_streams.clickhouse.parts import tables_with_broken_parts
from strop_streams.log import backlog

_ADVICE = "`strop rebuild` makes them again"
# Each agent's accepted events are numbered without gaps, so its rows come in few stretches unless some are lost.
_STRETCHES = """
SELECT agent, min(place) AS first, max(place) AS last FROM (
    SELECT agent, place, toInt64(place) - row_number() OVER (PARTITION BY agent ORDER BY place) AS stretch
    FROM (SELECT agent, place FROM run_rows FINAL UNION ALL SELECT agent, place FROM event_rows FINAL)
) GROUP BY agent, stretch ORDER BY agent, first
"""
_RUNS = "SELECT agent, count() AS n FROM run_rows FINAL GROUP BY agent"
_DECISIONS = "SELECT agent, groupArray(seq) AS seqs FROM decision_rows GROUP BY agent"


def compare_tables(
    store: Store,
    history: StoredHistory | None = None,
    places: Mapping[str, int] | None = None,
    covers: Callable[[str], bool] = lambda _: True,
) -> list[Finding] | None:
    """What is wrong with the tables, or None if they are being made again and cannot be judged yet.

    `places` says how many of each agent's events are learned, which takes a replay to know. Without it the last rows
    of an agent are not missed, unless their files are damaged.
    """
    history = history or StoredHistory(store.log)
    try:
        with store.database() as database:
            if backlog(store.log.learned(), history.learned):
                return None
            problems = _damaged_files(database) or _missing_rows(database, history, places or {})
    except Unreachable:
        raise
    except StropError as error:
        problems = [(None, f"the tables cannot be read: {error}")]
    history.require_same_checkpoints()
    problems = [(agent, text) for agent, text in problems if agent is None or covers(agent)]
    return [Finding("tables", f"{text}; {_ADVICE}", agent) for agent, text in problems[:MOST_FINDINGS]]


def _damaged_files(database: Database) -> list[tuple[str | None, str]]:
    damaged = tables_with_broken_parts(database)
    for table in table_names():
        # As bytes, because the driver gives a read-only user no rows for this statement.
        rows = map(json.loads, database.fetch(f"CHECK TABLE {table}", "JSONEachRow").splitlines())
        if not all(row.get("is_passed", row.get("result")) for row in rows):
            damaged.append(table)
    return [(None, f"files of the table {table} are damaged") for table in dict.fromkeys(damaged)]


def _missing_rows(
    database: Database, history: StoredHistory, places: Mapping[str, int]
) -> list[tuple[str | None, str]]:
    checkpoints, problems = history.checkpoints, dict[str | None, str]()
    # Retention has taken rows from before a checkpoint.
    reached = {agent: checkpoint.place for agent, checkpoint in checkpoints.items()}
    last_places = {}
    for row in database.query(_STRETCHES):
        agent, last_places[row["agent"]] = row["agent"], row["last"]
        if row["first"] <= reached.get(agent, 0) + 1:
            reached[agent] = max(row["last"], reached.get(agent, 0))
    for agent, place in (places or last_places).items():
        if reached.get(agent, 0) < place:
            problems[agent] = f"the tables lack event {reached.get(agent, 0) + 1:,} of agent {agent!r}, of {place:,}"
    runs = {row["agent"]: row["n"] for row in database.query(_RUNS)} if checkpoints else {}
    for agent, checkpoint in checkpoints.items():
        if runs.get(agent, 0) < checkpoint.parts.get("run_rows", (0, ""))[0]:
            problems.setdefault(agent, f"the tables lack runs that the checkpoint of agent {agent!r} holds")
    stored = {row["agent"]: set(row["seqs"]) for row in database.query(_DECISIONS)}
    for agent in history.decisions.last_seq:
        seqs = stored.get(agent, set())
        missing = min(set(range(1, len(seqs) + 2)) - seqs)
        decision = history.decisions.get(agent, missing)
        if decision and (decision.place <= places.get(agent, 0) or missing < max(seqs, default=0)):
            problems.setdefault(agent, f"the tables lack decision {missing} of agent {agent!r}")
    return list(problems.items())
