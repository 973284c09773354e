"""Labels for the flaky model, from JSON Lines."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import msgspec
from pydantic import ValidationError

from strop.importers.input_file import Unreadable, name_of, open_input
from strop_schemas.canonical import encode_event
from strop_schemas.errors import StropError
from strop_schemas.events.flaky import TaskLabelled
from strop_schemas.fields import cause_of

MOST_BYTES = 64 * 2**20


def read_labels(path: Path, agent: str) -> Iterator[TaskLabelled]:
    """A label's id comes from its content: learned twice, it would flatter the model's validation."""
    for number, line in enumerate(_content(path).split(b"\n"), 1):
        if not line.strip():
            continue
        try:
            label = TaskLabelled.model_validate({"agent": agent} | msgspec.json.decode(line, type=dict))
        except ValidationError as error:
            raise StropError(f"{name_of(path)}, line {number}: {cause_of(error)}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise StropError(f"{name_of(path)}, line {number}: not a JSON object: {error}") from None
        if label.agent != agent:
            raise StropError(f"{name_of(path)}, line {number}: the label is for agent {label.agent}, not {agent}")
        yield label.model_copy(update={"event_id": label.event_id or sha256(encode_event(label)).hexdigest()[:32]})


def _content(path: Path) -> bytes:
    content = bytearray()
    try:
        with open_input(path) as file:
            for chunk in file.chunks:
                content += chunk
                if len(content) > MOST_BYTES:
                    raise Unreadable(f"a file of labels may hold {MOST_BYTES >> 20} MiB")
    except Unreadable as error:
        raise StropError(f"{name_of(path)}: {error}") from None
    return bytes(content)
