"""Scores and marks whose run the agent has not seen."""

from msgspec import Struct

from strop_processors.recent_runs import Scores, newest
from strop_schemas.rows.unjoined import UnjoinedRow
from strop_schemas.score import Score

WAITING_RUNS = 100_000
_EXAMPLES = 5


class Unjoined(Struct):
    """A score waits for its run. When too many wait, the older half are dropped."""

    # By run id, oldest first.
    waiting: dict[str, Scores] = {}
    dropped_scores: int = 0
    missed_marks: int = 0
    # Whether there has ever been one, and so a row.
    has_row: bool = False

    def hold(self, event: Score) -> None:
        self.has_row = True
        self.waiting.setdefault(event.run_id, {})[event.name] = event.score
        if len(self.waiting) > 2 * WAITING_RUNS:
            self.dropped_scores += len(self.waiting) - WAITING_RUNS
            self.waiting = newest(self.waiting, WAITING_RUNS)

    def miss_mark(self) -> None:
        self.has_row = True
        self.missed_marks += 1

    def row(self) -> UnjoinedRow | None:
        if not (self.waiting or self.dropped_scores or self.missed_marks):
            return None
        examples = [run_id for run_id, _ in zip(reversed(self.waiting), range(_EXAMPLES), strict=False)]
        return UnjoinedRow(len(self.waiting), self.dropped_scores, self.missed_marks, examples)
