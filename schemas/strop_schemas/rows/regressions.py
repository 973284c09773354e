"""An agent's open regressions."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import Struct

from strop_schemas.rows.base import Row


class Factor(Struct, frozen=True):
    """What came with a change: its share of the runs rose, or the change is mostly in the runs that have it."""

    kind: Literal["revision", "strategy", "source", "context", "pattern"]
    # The context key or the slot. Otherwise empty.
    key: str
    value: str
    share_before: float
    # Of the first runs since the change, which showed it.
    share_since: float
    runs_since: int
    is_concentrated: bool = False
    # The start of a pattern's text, if the pattern has been reported.
    template: str | None = None

    def describe(self) -> str:
        if self.template:
            return f'errors like "{self.template}"'
        return f"{self.key}={self.value}" if self.kind == "context" else f"{self.kind} {self.value}"


class RegressionRow(Row):
    """Its key is the measure. Levels are rates or scores, or for cost and duration geometric means."""

    KIND: ClassVar[str] = "regression"

    decision_id: str
    summary: str
    # What the same tasks had before, what they have had over so many runs since it began, and over the latest.
    expected: float
    observed: float
    runs: int
    current: float
    since_place: int
    since_run_id: str | None
    since_time: datetime | None
    factors: list[Factor]
    new_task_share: float
    # From 0 to 1: how much of the usual level is lost now, so that measures can be sorted together.
    severity: float = 0.0
