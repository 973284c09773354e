"""Erases what some runs said. Killed at any step, it can be run again.

1. An event takes the text out of each agent's state, wherever that agent is being folded.
2. Checkpoints without the text take the place of the agents' events, and the decisions are rewritten.
3. The tables and snapshots take the checkpoints' rows, and the old files go.
4. A decision records it.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from strop_processors.erasure import Eraser, phrase_hash
from strop_schemas.decision import Decision
from strop_schemas.events.erasure import ErasureStarted, RunsErased
from strop_streams.base_store import Store
from strop_streams.checkpoints.checkpoint import checkpoints_in
from strop_streams.checkpoints.loading import RESTORED_PARTITION, overwrite_tables
from strop_streams.clickhouse.database import Row
from strop_streams.deletion.sealing import RUN_EVENTS, seal_history
from strop_streams.deletion.selection import Plan
from strop_streams.log import CHECKPOINT, ERASED_KEYS

ERASED = "[erased]"

_PHRASES_AN_EVENT = 20_000
_UNRECORDED = """
SELECT agent, argMax(body, place) AS body, argMax(type, place) AS last FROM events
WHERE type IN ('erasure_started', 'runs_erased') AND agent != '' GROUP BY agent HAVING last = 'erasure_started'
"""


@dataclass(frozen=True)
class Stamp:
    by: str
    note: str | None = None

    def fields(self) -> dict[str, Any]:
        return {"by": self.by, "note": self.note, "timestamp": datetime.now(UTC), "event_id": secrets.token_hex(16)}


def erase_from_log(store: Store, plan: Plan, stamp: Stamp) -> datetime | None:
    """Steps 1 and 2. Returns when the log's old bytes will be gone, if they are not yet."""
    if not (plan.agents or plan.rejected):
        return None
    salt = secrets.token_hex(16)
    started = {agent: list(_events_for(agent, plan, salt, stamp)) for agent in plan.agents}
    if started:
        store.submit([event for events in started.values() for event in events])
    cut = store.log.close_segments()
    store.learn()
    additions: list[tuple[str, str, Any]] = [
        (it, ERASED_KEYS, key) for it in plan.keys for key in sorted(plan.keys[it])
    ]
    if plan.rejected:
        additions.append(("", "event_rows", _record_of_rejected(plan, stamp)))
    rows = _RowEraser(plan, {agent: list(map(Eraser, events)) for agent, events in started.items()})
    agents = {*plan.agents, *plan.rejected, *([""] if plan.rejected else [])}
    return seal_history(store, cut, rows.without_erased_text, agents, additions)


def erase_from_tables(store: Store) -> None:
    """Step 3, for this erasure and any that was interrupted."""
    log = store.log
    unrecorded = {row["agent"] for row in store.query(_UNRECORDED)}
    checkpoints = {
        agent: it
        for agent, it in checkpoints_in(log.read_sealed(CHECKPOINT)).items()
        if agent in unrecorded or "rejection_rows" in it.parts or not agent
    }
    with store.database_for_long_writes() as database:
        overwrite_tables(log, database, checkpoints, unrecorded)
    store.purge()


def record_erasures(store: Store) -> list[Decision]:
    """Step 4."""
    checkpoints, records = checkpoints_in(store.log.read_sealed(CHECKPOINT)), []
    for row in store.query(_UNRECORDED):
        started = ErasureStarted.model_validate_json(row["body"])
        # The hashes go when the event is sealed. While it has them, its own erasure has yet to be run again.
        if row["agent"] in checkpoints and not started.salt:
            fields = started.model_dump(include={"agent", "selector", "runs", "by", "note"})
            records.append(RunsErased(**fields))
    return store.submit(records) if records else []


def _events_for(agent: str, plan: Plan, salt: str, stamp: Stamp) -> Iterator[ErasureStarted]:
    own = plan.agents[agent]
    hashes = sorted(phrase_hash(salt, phrase) for phrase in own.phrases)
    for start in range(0, max(1, len(hashes)), _PHRASES_AN_EVENT):
        yield ErasureStarted(
            agent=agent,
            selector=plan.selection.selector,
            runs=len(own.run_ids),
            salt=salt,
            phrases=hashes[start : start + _PHRASES_AN_EVENT],
            lengths=own.lengths,
            **stamp.fields(),
        )


def _record_of_rejected(plan: Plan, stamp: Stamp) -> Row:
    """Rejected input may be of no agent, so no fold records its erasure."""
    fields = stamp.fields()
    body = fields | {"selector": plan.selection.selector, "rejected": sum(plan.rejected.values())}
    return {
        "log_partition": RESTORED_PARTITION,
        "log_offset": xxh3_64_intdigest(fields["event_id"].encode()),
        "logged_at": fields["timestamp"],
        "type": "runs_erased",
        "agent": "",
        "event_id": fields["event_id"],
        "body": msgspec.json.encode(body).decode(),
    }


class _RowEraser:
    def __init__(self, plan: Plan, erasers: dict[str, list[Eraser]]) -> None:
        self._plan, self._selection, self._erasers = plan, plan.selection, erasers

    def without_erased_text(self, table: str, row: Row) -> Row:
        agent = row["agent"]
        if table == "rejection_rows":
            if not self._selection.takes_rejected(agent, f"{row['raw']}\n{row['cause']}\n{row['origin']}"):
                return self._rewritten(agent, row, "raw", "cause")
            return row | {"raw": "", "cause": ERASED, "origin": ERASED}
        if agent not in self._plan.agents:
            return row
        if table == "run_rows":
            return self._run(row)
        if row["type"] in RUN_EVENTS:
            body = msgspec.json.decode(row["body"])
            if body["run_id"] in self._plan.agents[agent].run_ids:
                body = self._rewritten(
                    agent, {name: body[name] for name in body if name not in ("run", "note")}, "run_id"
                )
            row["body"] = msgspec.json.encode(self._rewritten(agent, body, "run", "note")).decode()
        return row

    def _run(self, row: Row) -> Row:
        agent, steps = row["agent"], row.get("failed_steps", [])
        if row["run_id"] not in self._plan.agents[agent].run_ids:
            errors = (row.get("error", ""), *(step["error"] for step in steps))
            return (
                self._rewritten(agent, row, "error", "failed_steps") if any(map(self._selection.is_in, errors)) else row
            )
        kept = {name: value for name, value in row.items() if name not in ("context", "sticky_key", "trace_id")}
        kept |= {"error": ERASED} if "error" in row else {}
        kept["failed_steps"] = [step | {"error": ERASED} for step in steps]
        kept["other_slots"] = [slot | {"sticky_key": None} for slot in row.get("other_slots", ())]
        return self._rewritten(agent, kept, "task", "run_id")

    def _rewritten(self, agent: str, fields: Row, *names: str) -> Row:
        for eraser in self._erasers.get(agent, ()):
            fields = fields | {name: eraser.json(fields[name]) for name in names if name in fields}
        return fields
