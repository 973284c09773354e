"""An agent's short memory: enough to drop repeats and to correct a run that was just learned."""

from itertools import islice
from typing import TypeVar

from strop_schemas.canonical import decode_run, encode_run
from strop_schemas.run import Run

WHOLE_RUNS = 2_048
WHOLE_RUN_BYTES = 2 * 2**20
IDS = 20_000

Value = TypeVar("Value")


def newest(entries: dict[str, Value], count: int) -> dict[str, Value]:
    """The last `count` entries. Trimming a dict in one step is far cheaper than popping its first key each time."""
    return dict(islice(entries.items(), max(0, len(entries) - count), None))


class RecentRuns:
    """Knows at least the last IDS run ids, and the last WHOLE_RUNS runs unless they exceed WHOLE_RUN_BYTES."""

    __slots__ = ("encoded", "encoded_bytes", "ids", "older_ids")

    def __init__(self) -> None:
        self.encoded: dict[str, bytes] = {}
        self.encoded_bytes = 0
        # Sets, because a lookup in a large dict of strings reads several places in memory.
        self.ids: set[str] = set()
        self.older_ids: set[str] = set()

    def add(self, run: Run) -> bytes | None:
        """Remember the run and return its canonical bytes, or None if it is a repeat."""
        run_id, encoded, ids = run.run_id, self.encoded, self.ids
        if run_id in ids or run_id in self.older_ids:
            return None
        ids.add(run_id)
        encoded[run_id] = canonical = encode_run(run)
        self.encoded_bytes += len(canonical)
        if len(encoded) == 2 * WHOLE_RUNS or self.encoded_bytes > 2 * WHOLE_RUN_BYTES:
            self._forget_older_half()
        return canonical

    def get(self, run_id: str) -> Run | None:
        encoded = self.encoded.get(run_id)
        return decode_run(encoded) if encoded else None

    def amend(self, run: Run) -> None:
        if run.run_id in self.encoded:
            self.encoded[run.run_id] = encode_run(run)

    def footprint(self) -> int:
        return self.encoded_bytes + 100 * len(self.encoded) + 130 * (len(self.ids) + len(self.older_ids))

    def _forget_older_half(self) -> None:
        self.encoded = newest(self.encoded, len(self.encoded) // 2)
        self.encoded_bytes = sum(map(len, self.encoded.values()))
        if len(self.ids) >= IDS:
            self.ids, self.older_ids = set(), self.ids
