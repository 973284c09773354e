"""The latest runs of one task under one strategy, at nine bytes a run."""

from array import array

from msgspec import Struct
from xxhash import xxh32_intdigest

# What became of a run. The three kinds of failure that may be flakes come first.
PASSED, RANDOM, TIMING, ENVIRONMENT, BUG = range(5)
KINDS = {RANDOM: "random", TIMING: "timing", ENVIRONMENT: "environment"}

STABLE, FAILING, BROKEN, SUSPECT, FLAKY = "stable", "failing", "broken", "suspect", "flaky"

# Passes alone prove little, so few are kept.
CLEAN_WINDOW = 32
_LETTERS = bytes.maketrans(bytes(range(5)), b"PFFFF")


def stamp_of(revision: str | None) -> int:
    """The upper half of a run's key; 0 for no revision. The lower half is the hash of the run's id."""
    return 0 if revision is None else (xxh32_intdigest(revision.encode()) or 1) << 32


class History(Struct, gc=False):
    """`outcomes` and `keys` run in step, oldest first. The other fields hold what was last made of them."""

    outcomes: bytearray
    keys: "array[int]"
    # The length past which a pass is worth a look.
    due: int = CLEAN_WINDOW * 3 // 2
    passed_ms: float | None = None
    verdict: str = STABLE
    confidence: float = 0.0
    kind: int = RANDOM
    # Flaky beyond doubt, so that one more flip changes nothing.
    settled: bool = False
    listed: bool = False

    @classmethod
    def empty(cls) -> "History":
        return cls(bytearray(), array("Q"))

    @classmethod
    def of(cls, letters: str, revisions: list[str] | None, window: int) -> "History":
        """What would be left of these runs had they been logged."""
        history = cls.empty()
        for number, letter in enumerate(letters):
            history.outcomes.append(PASSED if letter == "P" else RANDOM)
            history.keys.append(stamp_of(revisions[number] if revisions else None))
            history.trim(window)
        return history

    @property
    def failures(self) -> int:
        return len(self.outcomes) - self.outcomes.count(PASSED)

    @property
    def streak(self) -> int:
        """Failures since the last pass."""
        return len(self.outcomes) - 1 - self.outcomes.rfind(PASSED)

    @property
    def strip(self) -> str:
        return self.outcomes.translate(_LETTERS).decode()

    def capacity(self, window: int) -> int:
        return (window if self.failures else CLEAN_WINDOW) * 3 // 2

    def trim(self, window: int) -> None:
        """Past capacity, keep the window. A failure on the present revision stays, since nothing can have fixed it."""
        capacity = self.capacity(window)
        if len(self.outcomes) <= capacity:
            return
        outcomes, keys, cut = self.outcomes, self.keys, len(self.outcomes) - capacity * 2 // 3
        failed = len(outcomes.rstrip(b"\0")) - 1
        if 0 <= failed < cut and keys[failed] >> 32 == keys[-1] >> 32 != 0:
            outcomes[cut], keys[cut] = outcomes[failed], keys[failed]
        del outcomes[:cut], keys[:cut]

    def amend(self, run_id: str, revision: str | None, outcome: int) -> bool:
        """Change a run's outcome; False if the run has left the window."""
        key = stamp_of(revision) + xxh32_intdigest(run_id.encode())
        if key not in self.keys:
            return False
        self.outcomes[self.keys.index(key)] = outcome
        return True

    def likely_kind(self) -> int:
        """The commonest kind of failure. The present one stays until another leads it by half."""
        count = self.outcomes.count
        commonest = max(KINDS, key=count)
        return commonest if 2 * count(commonest) > 3 * count(self.kind) else self.kind
