"""An agent's short memory: enough to correct a run that was just learned."""

from itertools import islice
from typing import TypeVar

from strop_schemas.canonical import decode_run, encode_run
from strop_schemas.run import Run

WHOLE_RUNS = 2_048
WHOLE_RUN_BYTES = 2 * 2**20

Value = TypeVar("Value")


def newest(entries: dict[str, Value], count: int) -> dict[str, Value]:
    """The last `count` entries. Trimming a dict in one step is far cheaper than popping its first key each time."""
    return dict(islice(entries.items(), max(0, len(entries) - count), None))


class RecentRuns:
    """Knows at least the last WHOLE_RUNS runs, unless they exceed WHOLE_RUN_BYTES."""

    __slots__ = ("encoded", "encoded_bytes")

    def __init__(self) -> None:
        self.encoded: dict[str, bytes] = {}
        self.encoded_bytes = 0

    def remember(self, run_id: str, canonical: bytes) -> None:
        self.encoded[run_id] = canonical
        self.encoded_bytes += len(canonical)
        if len(self.encoded) == 2 * WHOLE_RUNS or self.encoded_bytes > 2 * WHOLE_RUN_BYTES:
            self.encoded = newest(self.encoded, len(self.encoded) // 2)
            self.encoded_bytes = sum(map(len, self.encoded.values()))

    def get(self, run_id: str) -> Run | None:
        encoded = self.encoded.get(run_id)
        return decode_run(encoded) if encoded else None

    def amend(self, run: Run) -> None:
        if run.run_id in self.encoded:
            self.encoded[run.run_id] = encode_run(run)

    def footprint(self) -> int:
        return self.encoded_bytes + 170 * len(self.encoded)
