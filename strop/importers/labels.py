"""Labels for the flaky model, from JSON Lines."""

from collections.abc import Iterator
from pathlib import Path

from strop.importers.input_file import Unreadable, name_of, open_input
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.events.flaky import TaskLabelled
from strop_schemas.json_codec import load_json, parse_fields

MOST_BYTES = 64 * 2**20


def read_labels(path: Path, agent: str) -> Iterator[TaskLabelled]:
    for number, line in enumerate(_content(path).split(b"\n"), 1):
        if not line.strip():
            continue
        try:
            fields = load_json(line)
            label = parse_fields({"type": "task_labelled"} | fields if isinstance(fields, dict) else fields, agent)
            if not isinstance(label, TaskLabelled) or label.agent != agent:
                raise BadEvent(f"not a label for agent {agent}")
        except BadEvent as error:
            raise StropError(f"{name_of(path)}, line {number}: {error}") from None
        yield label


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
