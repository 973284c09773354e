"""Rows about flaky tests, their quarantine and the model that may judge them."""

from datetime import datetime
from typing import ClassVar, Literal

from msgspec import Struct

from strop_schemas.rows.base import Row

Verdict = Literal["flaky", "broken", "suspect", "failing", "stable"]
FailureKind = Literal["random", "timing", "environment"]
QuarantineCause = Literal["flake", "environment"]
Judge = Literal["rules", "model"]


class FlakyTaskRow(Row):
    KIND: ClassVar[str] = "flaky_task"

    task: str
    strategy: str | None
    other_slots: list[str]
    job: str
    verdict: Verdict
    confidence: float
    failure_kind: FailureKind


class ExcusedFailure(Struct):
    job: str
    signature: str
    pattern_id: str | None


class QuarantineRow(Row):
    """Its key is the task. `cause` and `pattern_id` are those of the latest failure to be excused."""

    KIND: ClassVar[str] = "quarantine"

    cause: QuarantineCause
    pattern_id: str | None
    # The failed runs that it rests on, each with its build.
    runs: dict[str, str]
    # The tick from which its days count.
    since: datetime | None
    expires: datetime | None
    excuses: list[ExcusedFailure]


class FlakyModelRow(Row):
    KIND: ClassVar[str] = "flaky_model"

    judge: Judge
    labels: int
    validated_labels: int
    flaky_labels: int
    model_accuracy: float
    rules_accuracy: float
