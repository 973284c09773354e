"""Gives each task a row, for a bounded sample of the tasks."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

MAX_TASKS = 4_096
# The row of runs that name no task.
NO_TASK = 0


class TaskRows(Struct):
    """Holds the tasks whose hash is below a ceiling, and lowers it when full.

    The sample does not depend on when a task was seen. Dropping the oldest tasks instead would leave two strategies
    nothing in common if one ran a long list after the other.
    """

    ceiling: int = 2**64 - 1
    rows: dict[int, int] = {}

    def admit(self, key: int) -> int:
        row = self.rows[key] = 2 * len(self.rows) + 2
        return row

    def halve(self) -> NDArray[np.intp]:
        """Returns the former numbers of the tasks that stay. A task's row is twice its number."""
        self.ceiling //= 2
        kept = {key: row for key, row in self.rows.items() if key < self.ceiling}
        self.rows = {key: 2 * number for number, key in enumerate(kept, 1)}
        return np.array([row // 2 for row in (NO_TASK, *kept.values())], np.intp)
