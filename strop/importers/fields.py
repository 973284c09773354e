"""From a row, with the user's names and spellings, to the fields of a run."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from strop.formats import one_line
from strop.importers import numbers
from strop.importers.ambiguity import Ambiguous
from strop.importers.columns import CONTEXT_PREFIX, DURATION_SECONDS, STRUCTURES, Columns, stored_field
from strop.importers.dates import Dates
from strop.importers.input_file import InputFile
from strop.importers.options import ReadOptions
from strop_schemas import limits
from strop_schemas.errors import BadEvent
from strop_schemas.json_codec import load_json
from strop_schemas.redaction import redact
from strop_schemas.run_model import as_text, context_as_text

# These include what German, French, Spanish, Italian, Portuguese and Dutch spreadsheets save for TRUE and FALSE.
_PASSED = "true t yes y 1 1.0 pass passed ok success successful succeeded wahr vrai verdadero vero verdadeiro waar"
_FAILED = "false f no n 0 0.0 fail failed failure error errored timeout falsch faux falso onwaar"
_OUTCOMES = dict.fromkeys(_PASSED.split(), True) | dict.fromkeys(_FAILED.split(), False)

# The run's field, the key within it if that is the context, and how the value is read.
_Target = tuple[str, str | None, Callable[[Any], Any]]


def composed(value: Any) -> Any:
    """The value in Unicode's NFC. macOS stores accents apart from their letters, which would make one name two."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, dict):
        return {composed(key): composed(inner) for key, inner in value.items()}
    return list(map(composed, value)) if isinstance(value, list) else value


def _structure(value: Any) -> Any:
    """In a table, a list or a mapping is a cell of JSON."""
    try:
        return (load_json(value.encode()) if isinstance(value, str) else value) or None
    except BadEvent:
        raise ValueError("is not JSON; --map context.NAME=COLUMN keeps any text") from None


def _flag(value: object) -> bool | None:
    if (flag := _OUTCOMES.get(str(value).strip().casefold())) is None:
        raise ValueError("is not true/false, yes/no or 1/0")
    return flag or None


def _context(value: Any) -> dict[str, str] | None:
    context = _structure(value)
    if context is not None and not isinstance(context, dict):
        raise ValueError("is not a JSON object")
    return context and context_as_text(context)


class FieldReader:
    """Reads the rows of one file, and records in it which columns were read as what."""

    def __init__(self, file: InputFile, options: ReadOptions) -> None:
        self._file, self._columns = file, Columns(options.mapping)
        self._outcomes = _OUTCOMES | {word.strip().casefold(): passed for word, passed in options.outcomes.items()}
        self._targets: dict[str, list[_Target]] = {}
        # The objects that `--map task=job.name` reaches into.
        self._parents = {path[:at] for path in options.mapping.values() for at, it in enumerate(path) if it == "."}
        self.numbers = numbers.Numbers(options.decimal)
        self._readers: dict[str, Callable[[Any], Any]] = {
            "success": self._outcome,
            "timestamp": Dates(options, file.notes).read,
            "duration_ms": partial(self.numbers.read, numbers.MILLISECONDS),
            DURATION_SECONDS: partial(self.numbers.read, numbers.SECONDS),
            "cost_usd": partial(self.numbers.read, numbers.DOLLARS),
            "score": partial(self.numbers.read, numbers.SHARE),
            "tokens": partial(self.numbers.read, numbers.TOKENS),
            "context": _context,
            "cost_estimated": _flag,
            **dict.fromkeys(STRUCTURES, _structure),
        }

    def read(self, row: dict[str, Any]) -> dict[str, Any]:
        """Raises BadEvent, or Ambiguous only after every value has been checked for the file's conventions."""
        if self._parents:
            row = dict(self._flattened(row, ""))
        fields: dict[str, Any] = {}
        doubt = None
        known = self._targets
        for name, written in row.items():
            targets = known.get(name)
            if targets is None:
                targets = self.meet(name, row)
            if written is None or written == "":
                continue
            for field, key, read in targets:
                try:
                    value = written if read is as_text and type(written) is str else read(written)
                except ValueError as error:
                    cause = f"{field}: {one_line(redact(repr(written), limits.TEXT_CHARS), 80)} {error}"
                    if not isinstance(error, Ambiguous):
                        raise BadEvent(cause) from None
                    doubt = doubt or Ambiguous(cause)
                    continue
                if value is None:
                    continue
                if key is not None:
                    fields.setdefault("context", {})[key] = value
                elif field in fields and field == "context":
                    fields[field] = value | fields[field]
                else:
                    fields[field] = value
        if doubt:
            raise doubt
        return fields

    def text_of(self, field: str, row: dict[str, Any]) -> str | None:
        """One field of a row that could not be read whole."""
        row = dict(self._flattened(row, ""))
        return next((as_text(row[name]) for name in row if field in self._columns.fields_of(name, row)), None)

    def meet(self, name: str, beside: dict[str, Any]) -> list[_Target]:
        """Work out, once, how a column is read."""
        fields = self._columns.fields_of(name, beside)
        targets: list[_Target] = [
            ("context", field.removeprefix(CONTEXT_PREFIX), as_text)
            if field.startswith(CONTEXT_PREFIX)
            else (stored_field(field), None, self._readers.get(field, as_text))
            for field in fields
        ]
        if len(self._targets) < limits.TABLE_COLUMNS and len(name) <= limits.TEXT_CHARS:
            self._targets[name], self._file.columns[name] = targets, fields
        elif not fields:
            self._file.notes.add("More fields were not read than can be named.")
        return targets

    def _flattened(self, row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in row.items():
            if isinstance(value, dict) and prefix + key in self._parents:
                yield from self._flattened(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    def _outcome(self, value: object) -> bool:
        outcome = value if isinstance(value, bool) else self._outcomes.get(str(value).strip().casefold())
        if outcome is None:
            raise ValueError("is not true/false, yes/no, pass/fail or 1/0; --passed WORD and --failed WORD add words")
        return outcome
