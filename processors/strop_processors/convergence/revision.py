"""How each task fared on one revision."""

from typing import Any

from msgspec import Struct

from strop_processors.convergence.comparison import Comparison, compare
from strop_processors.convergence.reading import ADVICE

KIND_KEY, TARGET_KEY = "change_kind", "change_target"
# A tally is one number, so that a run costs one addition: runs in the low bits and failures above them.
FAILURE = 1 << 32
_NAMED_TASKS = 20


class Revision(Struct, gc=False):
    name: str
    # Counts the agent's revisions from 1, in order of first appearance.
    number: int
    change_kind: str | None
    change_target: str | None
    tallies: dict[str, int]
    # Runs still to come before it is judged: as many as the previous revision had, then as many again.
    countdown: int
    # The tallies changed since the comparisons on either side of it were made.
    stale: bool = True
    comparison: Comparison | None = None
    previous: str | None = None

    @property
    def runs(self) -> int:
        return sum(self.tallies.values()) % FAILURE

    def compare_with(self, previous: "Revision") -> None:
        before = previous.tallies
        self.previous = previous.name
        self.comparison = compare(
            {
                task: (earlier % FAILURE, earlier >> 32, tally % FAILURE, tally >> 32)
                for task, tally in self.tallies.items()
                if (earlier := before.get(task))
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
