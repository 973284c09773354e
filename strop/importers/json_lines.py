"""JSON Lines: one event a line."""

from collections.abc import Iterator
from typing import BinaryIO

from xxhash import xxh3_128

from strop_schemas.errors import BadEvent
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.json_codec import load_json, parse_clean_run, parse_fields
from strop_schemas.run import Run
from strop_streams.export import DECISION_TYPE, HEADER_TYPE

_BATCH_BYTES = 4 * 2**20


def read_json_lines(file: BinaryIO, name: str, agent: str | None, operator: bool) -> Iterator[list[AnyEvent]]:
    """Batches of events, each with an id: a missing one comes from the file's content up to that line."""
    content, number = xxh3_128(), 0
    while lines := file.readlines(_BATCH_BYTES):
        events: list[AnyEvent] = []
        for line in map(bytes.strip, lines):
            number += 1
            if not line:
                continue
            content.update(line)
            event: AnyEvent | None = parse_clean_run(line)
            if event is None:
                try:
                    fields = load_json(line)
                    if isinstance(fields, dict) and fields.get("type") in (HEADER_TYPE, DECISION_TYPE):
                        continue
                    event = parse_fields(fields, agent)
                    if not isinstance(event, Run) and event.operator_only and not operator:
                        raise BadEvent(f"{event.type} steers an agent, so it needs --operator")
                except BadEvent as error:
                    event = Rejection.of(line, error, f"{name}:{number}")
            if isinstance(event, Run):
                event.run_id = event.run_id or content.hexdigest()
            elif not event.event_id:
                event = event.model_copy(update={"event_id": content.hexdigest()})
            events.append(event)
        yield events
