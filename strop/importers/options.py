"""What the user can say about how files are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal

Format = Literal["jsonl", "json", "csv", "junit"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
RepeatedNames = Literal["cases", "attempts", "pytest"]

# The context key by which quarantine tells builds apart.


@dataclass(frozen=True)
class ReadOptions:
    """Each is the flag of `strop ingest` with the same name. None leaves the matter to the file."""

    agent: str | None = None
    revision: str | None = None
    source: str | None = None
    build: str | None = None
    # One of a build's jobs. Only CI variables give it.
    job: str | None = None
    operator: bool = False
    format: Format | None = None
    encoding: str | None = None
    # From a run's field to the column that holds it.
    mapping: Mapping[str, str] = field(default_factory=dict)
    # From a word in the `success` column to what it means.
    outcomes: Mapping[str, bool] = field(default_factory=dict)
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: tzinfo | None = None
    repeated_names: RepeatedNames | None = None

    @property
    def id_prefix(self) -> bytes:
        """Hashed before a file's content, so that two builds that wrote the same bytes get different ids."""
        return "\0".join(filter(None, (self.revision, self.build, self.job))).encode(errors="backslashreplace")
