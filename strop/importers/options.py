"""What the user can say about how files are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property
from typing import Literal, Self

from strop_schemas import limits
from strop_schemas.errors import StropError

Format = Literal["jsonl", "json", "csv", "junit"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
RepeatedNames = Literal["cases", "attempts", "pytest"]


@dataclass(frozen=True)
class ReadOptions:
    """Each is the flag of `strop ingest` with the same name. None leaves the matter to the file."""

    agent: str | None = None
    revision: str | None = None
    source: str | None = None
    build: str | None = None
    job: str | None = None
    branch: str | None = None
    # Tells apart the jobs of one build, even those of one name. Only CI variables give it.
    job_id: str | None = None
    operator: bool = False
    format: Format | None = None
    encoding: str | None = None
    # The path, with dots, to the list of rows in a JSON object.
    rows: str | None = None
    # From a run's field to the column that holds it.
    mapping: Mapping[str, str] = field(default_factory=dict)
    # From a word in the `success` column to what it means.
    outcomes: Mapping[str, bool] = field(default_factory=dict)
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    timezone: tzinfo | None = None
    repeated_names: RepeatedNames | None = None

    def checked(self) -> Self:
        """Refuses at once what would get every row rejected."""
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise StropError(f"--encoding {self.encoding}: not a known text encoding") from None
        for flag in ("agent", "revision", "source", "build", "job", "branch"):
            value = getattr(self, flag) or ""
            if len(value) > limits.NAME_CHARS or not value.isprintable():
                raise StropError(f"--{flag} must be printable text of at most {limits.NAME_CHARS} characters")
        return self

    def with_ci_defaults(self, environment: Mapping[str, str]) -> Self:
        """Flags win over variables."""
        from strop_schemas.ci import ci_job

        found = ci_job(environment)._asdict()
        return replace(self, **{name: getattr(self, name) or value for name, value in found.items()})

    @property
    def id_prefix(self) -> bytes:
        """Hashed before a file's content, so that two builds that wrote the same bytes get different ids."""
        names = self.revision, self.build, self.job_id, self.job
        return "\0".join(filter(None, names)).encode(errors="backslashreplace")

    @cached_property
    def context(self) -> dict[str, str]:
        """What the flags add to each run's context."""
        from strop_schemas.builds import BRANCH_KEY, JOB_KEY
        from strop_schemas.redaction import redact_context_value
        from strop_schemas.run import BUILD_KEY

        given = {BUILD_KEY: self.build, JOB_KEY: self.job, BRANCH_KEY: self.branch}
        return {key: redact_context_value(key, value) for key, value in given.items() if value}
