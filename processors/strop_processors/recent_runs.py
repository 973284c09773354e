"""An agent's short memory: enough to correct a run that was just learned."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from strop_processors.digests import DIGEST_BYTES, digests_of
from strop_schemas.canonical import canonical_run, from_canonical
from strop_schemas.run import Run

WHOLE_RUNS = 2_048
WHOLE_RUN_BYTES = 2 * 2**20

Value = TypeVar("Value")


def newest(entries: dict[str, Value], count: int) -> dict[str, Value]:
    """The last `count` entries. Trimming a dict in one step is far cheaper than popping its first key each time."""
    return dict(islice(entries.items(), max(0, len(entries) - count), None))


class RecentRuns(Struct):
    """Knows at least the last WHOLE_RUNS runs, unless they exceed WHOLE_RUN_BYTES."""

    # Both oldest first.
    ids: bytearray = bytearray()
    encoded: list[bytes] = []
    encoded_bytes: int = 0
    places: list[int] = []
    pattern_ids: list[str | None] = []

    def remember(self, ids: bytes, runs: Sequence[bytes], places: Sequence[int], pattern_ids: list[str | None]) -> None:
        """The digests of their ids, and their canonical bytes. How many come at once makes no difference."""
        size = self.encoded_bytes + sum(map(len, runs))
        is_full = len(self.encoded) + len(runs) >= 2 * WHOLE_RUNS or size > 2 * WHOLE_RUN_BYTES
        if is_full and (half := len(runs) // 2):
            self.remember(ids[: half * DIGEST_BYTES], runs[:half], places[:half], pattern_ids[:half])
            self.remember(ids[half * DIGEST_BYTES :], runs[half:], places[half:], pattern_ids[half:])
            return
        self.ids += ids
        self.encoded += runs
        self.places += places
        self.pattern_ids += pattern_ids
        self.encoded_bytes = size
        if is_full:
            forgotten = len(self.encoded) - len(self.encoded) // 2
            del (
                self.ids[: forgotten * DIGEST_BYTES],
                self.encoded[:forgotten],
                self.places[:forgotten],
                self.pattern_ids[:forgotten],
            )
            self.encoded_bytes = sum(map(len, self.encoded))

    def age(self, run_id: str) -> int | None:
        """How many runs came after it; None if it is not remembered."""
        at = self.ids.rfind(digests_of([run_id]))
        return None if at < 0 else len(self.encoded) - 1 - at // DIGEST_BYTES

    def place_of(self, run_id: str) -> int | None:
        age = self.age(run_id)
        return None if age is None else self.places[-1 - age]

    def get(self, run_id: str) -> Run | None:
        age = self.age(run_id)
        return None if age is None else from_canonical(self.encoded[-1 - age])

    def amend(self, run: Run) -> None:
        if (age := self.age(run.run_id)) is not None:
            self.encoded[-1 - age] = canonical_run(run)

    def latest(self, count: int) -> Iterator[Run]:
        """Up to so many runs, newest first."""
        return map(from_canonical, islice(reversed(self.encoded), count))

    def footprint(self) -> int:
        return self.encoded_bytes + 60 * len(self.encoded)
