"""The latest runs of one task under one setup, at eight bytes a run."""

import sys
from array import array

from msgspec import Struct
from xxhash import xxh32_intdigest

from strop_schemas.run import Run

# What became of a run. The three kinds of failure that may be flakes come first.
PASSED, RANDOM, TIMING, ENVIRONMENT, BUG = range(5)
KINDS = {RANDOM: "random", TIMING: "timing", ENVIRONMENT: "environment"}

STABLE, FAILING, BROKEN, SUSPECT, FLAKY = "stable", "failing", "broken", "suspect", "flaky"

# A run is 32 bits of its revision's hash (0 for none), 24 of its id's hash, and 8 of its outcome.
ID_BITS, OUTCOME_BITS = 0xFFFFFF00, 0xFF
_OUTCOME_BYTE = 0 if sys.byteorder == "little" else 7
# Passes alone prove little, so few are kept.
CLEAN_WINDOW = 32
_LETTERS = bytes.maketrans(bytes(range(5)), b"PFFFF")

# A run's strategy, or the strategies in all of its slots.
Setup = str | tuple[str | None, ...] | None


def setup_of(run: Run) -> Setup:
    if run.other_slots is None:
        return run.strategy
    return (run.strategy, *sorted(f"{other.slot}={other.strategy}" for other in run.other_slots))


def stamp_of(revision: str | None) -> int:
    return 0 if revision is None else (xxh32_intdigest(revision.encode()) or 1) << 32


class TaskHistory(Struct, gc=False):
    """Setups are kept apart because a task that fails under only one of them is not flaky."""

    setup: Setup
    # Oldest first.
    runs: "array[int]"
    # The same task under the setup that it had met before this one.
    sibling: "TaskHistory | None" = None
    # The length past which a pass is worth a look.
    due: int = CLEAN_WINDOW * 3 // 2
    # Flaky beyond doubt, so that one more flip changes nothing.
    settled: bool = False
    verdict: str = STABLE
    kind: int = RANDOM
    confidence: float = 0.0
    # How long a recent pass took.
    passed_ms: float | None = None
    # It has a row.
    listed: bool = False

    @classmethod
    def of(cls, letters: str, revisions: list[str] | None, window: int) -> "TaskHistory":
        """What would be left of these runs had they been logged."""
        history = cls(None, array("Q"))
        for number, letter in enumerate(letters):
            history.runs.append(stamp_of(revisions[number] if revisions else None) | (letter != "P"))
            if len(history.runs) > history.due:
                history.trim(window)
        return history

    @property
    def strategy(self) -> str | None:
        return self.setup[0] if isinstance(self.setup, tuple) else self.setup

    @property
    def outcomes(self) -> bytes:
        return self.runs.tobytes()[_OUTCOME_BYTE::8]

    @property
    def failures(self) -> int:
        return len(self.runs) - self.outcomes.count(PASSED)

    @property
    def streak(self) -> int:
        """Failures since the last pass."""
        return len(self.runs) - 1 - self.outcomes.rfind(PASSED)

    @property
    def strip(self) -> str:
        return self.outcomes.translate(_LETTERS).decode()

    def trim(self, window: int) -> None:
        """Once half as long again as the window, cut back to it, and set `due` to the next such time."""
        runs, failed = self.runs, len(self.outcomes.rstrip(b"\0")) - 1
        window = window if failed >= 0 else CLEAN_WINDOW
        self.due = window * 3 // 2
        if len(runs) > self.due:
            cut = len(runs) - window
            # The last failure stays if it was on the present revision, since nothing can have fixed it.
            if 0 <= failed < cut and runs[failed] >> 32 == runs[-1] >> 32 != 0:
                runs[cut] = runs[failed]
            del runs[:cut]

    def amend(self, run_id: str, revision: str | None, outcome: int) -> bool:
        """Change a run's outcome; False if the run has left the window."""
        key = stamp_of(revision) | xxh32_intdigest(run_id.encode()) & ID_BITS
        for at, run in enumerate(self.runs):
            if run & ~OUTCOME_BITS == key:
                self.runs[at] = key | outcome
                return True
        return False

    def likely_kind(self) -> int:
        """The commonest kind of failure. The present one stays until another leads it by half."""
        count = self.outcomes.count
        commonest = max(KINDS, key=count)
        return commonest if 2 * count(commonest) > 3 * count(self.kind) else self.kind
