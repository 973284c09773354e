"""The file that `strop quarantine export` writes, so that a build can be checked with no store."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import msgspec

from strop.app.quarantine import Excuse
from strop_schemas.errors import StropError

_COMMENT = "#"


def list_lines(excuses: Sequence[Excuse]) -> Iterator[str]:
    """Each test's name, and under it a comment for each way in which it may fail."""
    for task, its_excuses in groupby(excuses, lambda it: it.task):
        if _fits_a_line(task):
            yield task
        yield from (_COMMENT + json.dumps(excuse.model_dump(), separators=(",", ":")) for excuse in its_excuses)


def read_list(path: Path) -> list[Excuse]:
    """A name with no such comment, as a person or `--json` writes it, excuses any failure."""
    try:
        text = path.read_text("utf-8-sig")
        lines = msgspec.json.decode(text, type=list[str]) if path.suffix == ".json" else text.split("\n")
        names = {line.strip() for line in lines}
        excuses = [Excuse.model_validate_json(line[1:]) for line in lines if line.startswith(_COMMENT + '{"task"')]
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise StropError(f"{path} is not a list from `strop quarantine export`: {cause}") from None
    kept = [it for it in excuses if it.task in names or not _fits_a_line(it.task)]
    return kept + [Excuse(task=name) for name in sorted(names - {it.task for it in excuses})]


def _fits_a_line(task: str) -> bool:
    return task.isprintable() and task == task.strip()
