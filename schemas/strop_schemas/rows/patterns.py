"""What the Patterns learner reports."""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct, field

from strop_schemas.rows.base import Row


class Sum(Struct, gc=False):
    """One measure, over the runs that have it."""

    n: int = 0
    total: float = 0.0
    squares: float = 0.0


class Tally(Struct, gc=False):
    """What a set of runs adds up to."""

    runs: int = 0
    successes: int = 0
    cost_usd: Sum = field(default_factory=Sum)
    duration_ms: Sum = field(default_factory=Sum)
    tokens: Sum = field(default_factory=Sum)


class PatternRow(Row):
    """The key is the pattern's id. `last_run` counts the agent's runs, as `PatternTotalsRow.runs` does."""

    KIND: ClassVar[str] = "pattern"

    pattern_id: str
    template: str
    category: str
    cause: str
    mitigation: str
    count: int
    confidence: float
    ci_runs: int
    trend: str
    rate: float | None
    first_seen: datetime | None
    last_seen: datetime | None
    examples: list[str]
    example_run_ids: list[str]
    # For a pattern of failed steps. Others are patterns of failed runs.
    tool: str | None
    reported: bool
    first_place: int
    last_place: int
    last_run: int
    # Absent for more runs than this, it has stopped.
    stops_after: float
    tally: Tally


class PatternMergeRow(Row):
    """The key is the id of a pattern that went into another."""

    KIND: ClassVar[str] = "pattern_merge"

    into: str


class PatternTotalsRow(Row):
    """One for each agent that has had a failure. Its key is empty."""

    KIND: ClassVar[str] = "pattern_totals"

    runs: int
    without_text: Tally
    # The runs among which failed steps were looked for.
    watched: Tally
