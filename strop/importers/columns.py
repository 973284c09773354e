"""Which of a run's fields each column of a table, or key of a JSON object, holds."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from strop_schemas.errors import StropError
from strop_schemas.run import Run

CONTEXT_PREFIX = "context."
# Not a field of its own: it is read into `duration_ms`.
DURATION_SECONDS = "duration_s"
# Lists and mappings, which a table's cell or a span's attribute holds as JSON.
STRUCTURES = ("weights", "other_slots", "lessons", "withheld_lessons", "scores", "failed_steps")
FIELDS = (*Run.__struct_fields__, DURATION_SECONDS)


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    """The same for "Duration (ms)", "durationMs" and "duration_ms"."""
    return re.sub(r"[\W_]+", "", name).casefold() or name


_FIELD_BY_NAME = {_plain(field): field for field in FIELDS} | {"durationseconds": DURATION_SECONDS}


def _own_field(name: str) -> str | None:
    if name.lower().startswith(CONTEXT_PREFIX) and (key := name[len(CONTEXT_PREFIX) :].strip()):
        return CONTEXT_PREFIX + (key if name.startswith(CONTEXT_PREFIX) else key.lower())
    if name.lower().startswith("context ") and (key := name[len(CONTEXT_PREFIX) :].strip()):
        return CONTEXT_PREFIX + key.lower()
    return _FIELD_BY_NAME.get(_plain(name))


def stored_field(field: str) -> str:
    return "duration_ms" if field == DURATION_SECONDS else field


def parse_mapping(pairs: Iterable[str]) -> dict[str, str]:
    """From the values of `--map FIELD=COLUMN`."""
    mapping: dict[str, str] = {}
    for pair in pairs:
        name, equals, column = map(str.strip, pair.partition("="))
        field = _own_field(name)
        if not (equals and field):
            raise StropError(f"--map {pair}: write FIELD=COLUMN, where FIELD is context.NAME or: {', '.join(FIELDS)}")
        if stored_field(field) in map(stored_field, mapping):
            raise StropError(f"--map names {stored_field(field)} twice")
        mapping[field] = column
    return mapping


class Columns:
    """A column that `--map` names is read only as it says. Any other is read as the field of its own name."""

    def __init__(self, mapping: Mapping[str, str]) -> None:
        self._mapping = mapping
        self._mapped: dict[str, list[str]] = {}
        for field, column in mapping.items():
            self._mapped.setdefault(_plain(column), []).append(field)
        self._taken = set(map(stored_field, mapping))

    def fields_of(self, name: str, beside: Collection[str] = ()) -> list[str]:
        """Where several columns could be the same field, the one spelled exactly so is, or else the first."""
        if mapped := name and self._mapped.get(_plain(name)):
            return [field for field in mapped if self._mapping[field] == name or self._mapping[field] not in beside]
        field = _own_field(name)
        if field is None or stored_field(field) in self._taken:
            return []
        if name == stored_field(field) or field.startswith(CONTEXT_PREFIX):
            return [field]
        rivals = [other for other in beside if stored_field(_own_field(other) or "") == stored_field(field)]
        return [field] if not rivals or (rivals[0] == name and stored_field(field) not in rivals) else []

    def missing_from(self, names: Iterable[str]) -> list[str]:
        """The columns that `--map` names and that are not among these."""
        present = set(map(_plain, names))
        return [column for column in self._mapping.values() if column and _plain(column) not in present]
