"""How each task fared on one revision."""

from collections import Counter
from typing import Any

from msgspec import Struct

from strop_processors.convergence.comparison import Comparison, compare
from strop_processors.convergence.reading import ADVICE

KIND_KEY, TARGET_KEY = "change_kind", "change_target"
MOST_TASKS = 100_000
_NAMED_TASKS = 20
_MOST_PENDING = 128


class Revision(Struct, gc=False):
    name: str
    # Counts the agent's revisions from 1, in order of first appearance.
    number: int
    previous: str | None
    change_kind: str | None
    change_target: str | None
    # Runs at which it may next be judged: as many as the previous revision had, then a quarter more each time.
    judged_at: int
    # The task of each run that is not yet counted. Counting in bulk is several times cheaper than one at a time.
    pending: list[str]
    runs: Counter[str]
    failures: Counter[str]
    counted: int = 0
    # The length of `pending` at which there is work to do.
    due: int = 1
    # The counts changed since the comparisons on either side of it were made.
    stale: bool = True
    comparison: Comparison | None = None

    def count_pending(self) -> None:
        """It may be called at any time: the counts and `judged_at` come out the same."""
        if self.pending:
            self.runs.update(self.pending)
            self.counted += len(self.pending)
            self.pending.clear()
            self.stale = True
        while len(self.runs) > MOST_TASKS:
            self.failures.pop(self.runs.popitem()[0], None)
        self.due = min(_MOST_PENDING, self.judged_at - self.counted)

    def compare_with(self, previous: "Revision") -> None:
        runs_before, failed_before, failed = previous.runs.get, previous.failures.get, self.failures.get
        self.comparison = compare(
            {
                task: (before, failed_before(task, 0), runs, failed(task, 0))
                for task, runs in self.runs.items()
                if (before := runs_before(task))
            }
        )

    def facts(self, reading: str) -> dict[str, Any]:
        assert self.comparison is not None
        fixed, regressed = self.comparison.fixed, self.comparison.regressed
        return self.comparison._asdict() | {
            "revision": self.name,
            "number": self.number,
            "previous": self.previous,
            "fixes": len(fixed),
            "regressions": len(regressed),
            "fixed": fixed[:_NAMED_TASKS],
            "regressed": regressed[:_NAMED_TASKS],
            "reading": reading,
            "advice": ADVICE[reading],
            "change_kind": self.change_kind,
            "change_target": self.change_target,
        }
