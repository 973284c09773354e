"""The row of an agent whose scores or marks named runs that it has not seen."""

from typing import ClassVar

from strop_schemas.rows.base import Row


class UnjoinedRow(Row):
    KIND: ClassVar[str] = "unjoined"

    # Run ids whose scores wait for them, and those that waited too long.
    waiting_scores: int
    dropped_scores: int
    missed_marks: int
    # The latest of those that wait.
    run_ids: list[str]
