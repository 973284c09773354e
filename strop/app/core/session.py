"""One caller's view of the store."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from strop.app.core.callers import Caller
from strop.app.core.models import Action, Outcome
from strop.formats import Row
from strop_schemas.errors import Refused, StropError

if TYPE_CHECKING:
    from strop_schemas.events import Event
    from strop_streams.clickhouse.database import Database
    from strop_streams.store import Store

Model = TypeVar("Model", bound=BaseModel)

_SHORT_BACKLOG = 20_000


def together(**parts: Callable[[], object]) -> Row:
    """Asks for the parts of an answer side by side, since planning a query takes one core."""
    with ThreadPoolExecutor(len(parts), "strop-query") as pool:
        return dict(zip(parts, pool.map(lambda ask: ask(), parts.values()), strict=True))


@dataclass
class Session:
    """Made for one call. Its queries see only the caller's agents; `store` sees all, so check before you use it."""

    store: "Store"
    caller: Caller
    notices: list[str] = field(default_factory=list)
    known_agents: set[str] = field(default_factory=set)
    # An answer was counted from runs, and retention has removed some.
    lacks_runs: bool = False

    @contextmanager
    def database(self) -> Iterator["Database"]:
        with self.store.database() as database:
            yield database if self.caller.agents is None else database.confined_to(self.caller.agents)

    def query(self, sql: str, /, **parameters: Any) -> list[Row]:
        """Rows as JSON values. Users' text goes in parameters, named in the SQL as `{agent:String}`."""
        with self.database() as database:
            return database.query(sql, **parameters)

    def rows(self, model: type[Model], sql: str, /, **parameters: Any) -> list[Model]:
        return [model.model_validate(row) for row in self.query(sql, **parameters)]

    def notify(self, notice: str) -> None:
        """Something to know about the answer, such as what it leaves out. Every interface shows it."""
        if notice not in self.notices:
            self.notices.append(notice)

    def catch_up(self) -> int:
        """Learns a short backlog first, if the store is embedded. Returns how many events the tables still lack."""
        try:
            behind = self.store.lag()
        except StropError:
            self.notify("the log cannot be reached, so the store may lag")
            return 0
        if 0 < behind <= _SHORT_BACKLOG and not self.store.settings.kafka:
            try:
                self.store.learn()
            except StropError:
                return behind
            return 0
        return behind

    def submit(self, request: Action, *events: "Event | dict[str, Any]") -> Outcome:
        """Logs the events with the caller's name and the request's note, and waits for their decisions.

        A dict is an event's fields, of which None ones are left out. Raises Refused if the fold refuses one.
        """
        from strop_schemas.events import Event
        from strop_schemas.json_codec import parse_fields

        start = "".join(self._id_parts(request)) if request.idempotency_key else uuid.uuid4().hex
        stamped = []
        for number, event in enumerate(events):
            fields = event if isinstance(event, dict) else event.to_fields()
            stamp = {"event_id": fields.get("event_id") or f"{start}{number}", "by": self._signature}
            fields = {"note": request.note} | {name: it for name, it in fields.items() if it is not None} | stamp
            parsed = parse_fields(fields)
            assert isinstance(parsed, Event)
            self.caller.require_agent(parsed.agent)
            stamped.append(parsed)
        return Outcome(decisions=self.store.submit(stamped)) if stamped else Outcome(changed=False)

    def earlier_outcome(self, request: Action) -> Outcome | None:
        """What came of this request when the caller sent it before with the same key."""
        if not request.idempotency_key:
            return None
        key, content = self._id_parts(request)
        own = "startsWith(event_id, {key:String}) AND JSONExtractString(body, 'by') = {by:String}"
        sql = f"SELECT DISTINCT event_id FROM event_rows WHERE {own}"
        ids: Sequence[str] = [row["event_id"] for row in self.query(sql, key=key, by=self._signature)]
        if not ids:
            return None
        if not ids[0].startswith(key + content):
            raise Refused("this idempotency key was used for another request")
        # An event's row is written before those of its decisions.
        self.store.learn()
        caused = "(agent, place) IN (SELECT agent, place FROM event_rows WHERE event_id IN {ids:Array(String)})"
        return Outcome(decisions=self.store.decisions(caused, ids), changed=False)

    @property
    def _signature(self) -> str:
        return self.caller.name or "loopback"

    def _id_parts(self, request: Action) -> tuple[str, str]:
        """The start of the request's event ids: a digest of its key, and one of what it asks."""
        key = f"{self.caller.name}\0{request.idempotency_key}"
        content = f"{type(request).__name__}\0{request.model_dump_json(exclude_defaults=True)}"
        return sha256(key.encode()).hexdigest()[:24], sha256(content.encode()).hexdigest()[:8]
