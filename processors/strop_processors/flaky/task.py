"""One record a task, which the flaky and quarantine learners share so that a run costs one lookup."""

from array import array
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec import Struct

from strop_processors.flaky.history import Setup, TaskHistory
from strop_schemas import limits

if TYPE_CHECKING:
    from strop_processors.quarantine.builds import Builds


class Task(Struct, gc=False):
    name: str
    # Under the setup that it met last. The others follow by `sibling`.
    history: TaskHistory
    # The latest build and those before it; None unless the task has lately failed or is in quarantine.
    build: str | None = None
    builds: "Builds | None" = None
    # `flaky_detected` stands.
    flagged: bool = False
    quarantined: bool = False

    def histories(self) -> Iterator[TaskHistory]:
        history: TaskHistory | None = self.history
        while history is not None:
            yield history
            history = history.sibling

    def history_under(self, setup: Setup) -> TaskHistory | None:
        return next((history for history in self.histories() if history.setup == setup), None)

    def add_history(self, setup: Setup) -> TaskHistory | None:
        """Returns the oldest history if that had to make room."""
        self.history = TaskHistory(setup, array("Q"), self.history)
        histories = list(self.histories())
        if len(histories) <= limits.STRATEGIES:
            return None
        histories[-2].sibling = None
        return histories[-1]

    def worth(self) -> int:
        """Which tasks to keep longest: quarantined, flaky, with a row, repeated, and last those that ran once."""
        history = self.history
        if history.sibling is None and len(history.runs) == 1 and not (self.quarantined or self.flagged):
            return 0
        if self.quarantined or self.flagged:
            return 4 if self.quarantined else 3
        return 2 if any(history.listed for history in self.histories()) else 1
