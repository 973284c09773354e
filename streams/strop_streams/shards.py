"""Splits a long fold among processes. Agents share nothing, so each process takes some of them."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple, TypeVar

from xxhash import xxh3_64_intdigest

from strop_schemas.errors import StropError

Result = TypeVar("Result")

# A process takes seconds to start and reads the whole log, which fewer events would not repay.
EVENTS_A_PROCESS = 1_500_000


class Shard(NamedTuple):
    number: int
    of: int

    def covers(self, agent: str) -> bool:
        return xxh3_64_intdigest(agent.encode()) % self.of == self.number


def shards_for(events: int) -> list[Shard]:
    """One for each core, as far as there are events for them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = max(1, min(cores, events // EVENTS_A_PROCESS))
    return [Shard(number, count) for number in range(count)]


def in_processes(work: Callable[[Shard], Result], shards: list[Shard]) -> list[Result]:
    """`work` and its results must be picklable."""
    # Not forked, since chDB and Kafka's clients have threads.
    with ProcessPoolExecutor(len(shards), multiprocessing.get_context("spawn"), _end_with_parent) as pool:
        try:
            return list(pool.map(work, shards))
        except BrokenProcessPool:
            raise StropError("a process of the fold was killed, perhaps for want of memory") from None


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
