"""An agent's lessons."""

from typing import Any, ClassVar

from strop_schemas.lessons import LessonState
from strop_schemas.rows.base import Row


class LessonRow(Row):
    """Its key is the lesson's id."""

    KIND: ClassVar[str] = "lesson"

    lesson: LessonState
    reason: str
    checks: Any
    # The runs that it rests on, and how many of them came from CI.
    run_ids: list[str]
    ci_runs: int
    given_runs: int
    given_success_rate: float | None
    withheld_runs: int
    withheld_success_rate: float | None
    # Of its latest canary, and the success rate that its trust is measured against.
    effect: float | None
    usual_success_rate: float | None
