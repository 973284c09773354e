"""The row for each revision that had one before it."""

from typing import ClassVar, Literal

from strop_schemas.rows.base import Row

Reading = Literal["improving", "regressing", "stalling", "converged", "unknown"]


class ConvergenceRow(Row):
    KIND: ClassVar[str] = "convergence"

    number: int
    revision: str
    # The revision that it is compared with.
    previous: str
    # Set on the latest revision while an earlier one is running instead.
    returned_to: str | None
    tasks: int
    better: int
    worse: int
    fixes: int
    regressions: int
    # The first few names of each.
    fixed: list[str]
    regressed: list[str]
    rerun: list[str]
    within_noise: int
    noise: float | None
    success_before: float | None
    success_after: float | None
    z: float
    p_value: float
    reading: Reading
    advice: str
    # Stalls in a row, up to and including this revision.
    stalls: int
    change_kind: str | None
    change_target: str | None
