"""On a live store, the tables hold a second copy of each event. It can name the very one that changed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import msgspec

from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.json_codec import encode_event, parse_fields, parse_json
from strop_schemas.run import Run
from strop_streams.audit.history import Finding
from strop_streams.audit.locate import Suspect, accepted_events, brief, differences
from strop_streams.audit.replay import Audit
from strop_streams.clickhouse.database import Database
from strop_streams.embedded.lease import Lease
from strop_streams.embedded.store import TABLES_FOLDER
from strop_streams.settings import Settings

_PLACES = "FINAL WHERE agent = {agent:String} AND place BETWEEN {first:UInt64} AND {last:UInt64}"


def narrow(audit: Audit, suspect: Suspect, settings: Settings) -> Finding | None:
    """The first event in the suspect's bracket that differs from its row. None if the tables cannot tell."""
    if suspect.places is None or not (settings.clickhouse or (settings.home / TABLES_FOLDER).is_dir()):
        return None
    with suppress(StropError), _tables(settings) as database:
        for accepted in accepted_events(audit, [suspect.agent]):
            accepted = [it for it in accepted if it[1] in suspect.places]
            rows = _events_by_place(database, suspect.agent, accepted[0][1], accepted[-1][1]) if accepted else {}
            for event, place, position in accepted:
                if place in rows and (change := _change(rows[place], event)):
                    where = audit.history.name(position)
                    text = f"event {place:,} of agent {suspect.agent!r} ({where}) {change}"
                    return Finding("event", text, suspect.agent, first=where, last=where)
    return None


@contextmanager
def _tables(settings: Settings) -> Iterator[Database]:
    """Not through a `Store`, which would bring the tables in line with the log under suspicion."""
    if settings.clickhouse:
        with closing(Database.server(settings)) as database:
            yield database
        return
    database = Database.embedded(settings.home / TABLES_FOLDER)
    lease = Lease(settings.home, lambda: None, database.close)
    try:
        with lease.held():
            yield database
    finally:
        lease.release()


def _events_by_place(database: Database, agent: str, first: int, last: int) -> dict[int, AnyEvent]:
    where = {"agent": agent, "first": first, "last": last}
    runs = database.query(f"SELECT place, {', '.join(Run.__struct_fields__)} FROM run_rows {_PLACES}", **where)
    others = database.query(f"SELECT place, body FROM event_rows {_PLACES}", **where)
    return {row["place"]: parse_fields(row) for row in runs} | {
        row["place"]: parse_json(row["body"].encode()) for row in others
    }


def _change(stored: AnyEvent, logged: AnyEvent) -> str | None:
    if stored == logged:
        return None
    before, after = (msgspec.json.decode(encode_event(event)) for event in (stored, logged))
    if (one := _title(before)) != (other := _title(after)):
        return f"is {other} in the log and {one} in the tables: an event was removed, added or moved here"
    if stored.timestamp == logged.timestamp:
        after["timestamp"] = before["timestamp"] = None
    fields = [f"{name} is {brief(now)}, and was {brief(then)}" for name, then, now in differences(before, after)]
    return f"differs from its row in the tables: {'; '.join(fields[:3])}" if fields else None


def _title(fields: dict[str, Any]) -> str:
    return f"run {brief(fields['run_id'])}" if fields["type"] == "run" else f"a {fields['type']} event"
