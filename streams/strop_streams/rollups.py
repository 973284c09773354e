"""Sums of runs for each whole block of the log, which spare a query over all history from reading every run.

They change no answer: the view `run_totals` reads the runs themselves wherever a rollup is missing or out of date.
So they are made in the background, by any number of processes, and can be thrown away at any time.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from strop_schemas.errors import Forbidden
from strop_streams.base_store import Store

# As in the column `block` of `run_rows`.
BLOCK_OFFSETS, _PARTITION_SHIFT = 131_072, 47
_PAUSE_SECONDS = 15
# Scores for old runs can put every block out of date again and again.
_SHARE_OF_TIME = 0.2

# One insert of under a million rows makes one part, so a block's rollup is whole or absent.
_ROLL_UP = """
INSERT INTO rollup_rows
WITH it -> if(kind = 'outcome', defaultValueOfArgumentType(it), it) AS detail
SELECT
    multiIf(grouping(stretch) = 0, 'stretch', grouping(job) = 0, 'task', grouping(task) = 0, 'outcome', 'block')
        AS kind,
    (SELECT toUnixTimestamp64Nano(now64(9))), rowNumberInAllBlocks(), {block:d}, agent, task, job, is_ci, slot,
    strategy, experiment, weights, key, arrayConcat(other_draws, other_strategies), revision, source, pattern_id, cause,
    failed_tools, lessons, withheld_lessons, sum(runs), sum(passes), detail(min(first_place)), detail(max(last_place)),
    detail(min(first_time)), detail(max(last_time)), detail(sum(timed)), detail(sum(duration_ms)), detail(sum(priced)),
    detail(sum(cost_usd)), detail(sum(scored)), detail(sum(score)),
    if(kind = 'task', groupArraySortedArray(100)(outcomes), [])
FROM (
    SELECT
        *,
        passes > 0 AS success,
        -- Up to a 128th of the agent's events so far.
        first_place - first_place % least(1024, roundToExp2(1 + intDiv(first_place, 128))) AS stretch,
        -- Sticky keys would leave nothing to sum, and only those of failures are ever counted.
        if(success, NULL, sticky_key) AS key,
        arrayMap(it -> (it.1, it.2, it.3, it.4, if(success, NULL, it.5)), other_slots) AS other_draws,
        arrayMap(it -> (it.1, it.2, NULL, map(), NULL), other_slots) AS other_strategies
    FROM run_facts WHERE block = {block:d}
)
GROUP BY GROUPING SETS (
    (agent),
    (
        agent, stretch, slot, strategy, experiment, weights, key, other_draws, revision, source, success, pattern_id,
        cause, failed_tools, lessons, withheld_lessons
    ),
    (agent, task, job, is_ci, slot, strategy, other_strategies),
    (agent, task, strategy, revision, success, pattern_id)
)
SETTINGS min_insert_block_size_bytes = 0, max_insert_threads = 1, max_threads = 1,
    -- Or else every score in the store would be joined.
    additional_table_filters = {{'event_rows': 'run_key IN (SELECT run_key FROM run_rows WHERE block = {block:d})'}}
"""
_TABLE = "SELECT uuid FROM system.tables WHERE database = currentDatabase() AND name = 'rollup_rows'"
_UNSEEN = "SELECT agent, max(place) AS place FROM unseen_corrections GROUP BY agent"
_DUE = "SELECT DISTINCT block FROM run_totals WHERE grain = 'run' ORDER BY block DESC"
_ROLLED = "SELECT DISTINCT block FROM rollup_rows WHERE grain = 'block'"


def roll_up(store: Store, stop: threading.Event | None = None) -> None:
    """Make the rollups that are missing or out of date, for the blocks that have been learned to their end."""
    table = store.query(_TABLE)
    for statement in _statements(store):
        with store.database() as database:
            # A rebuild, a prune or an erasure has brought other tables, which may not be as far.
            if (stop and stop.is_set()) or database.query(_TABLE) != table:
                return
            database.execute(statement)


def _statements(store: Store) -> Iterator[str]:
    # In this order, so that no other process can be making a rollup that lacks these and is not made again here.
    corrections, learned = store.query(_UNSEEN), store.log.learned()
    rolled = {row["block"] for row in store.query(_ROLLED)}
    for block in (row["block"] for row in store.query(_DUE)):
        partition, number = divmod(block, 2**_PARTITION_SHIFT)
        if block in rolled or number < learned.get(partition, 0) // BLOCK_OFFSETS:
            yield _ROLL_UP.format(block=block)
    # By now every rollup holds them.
    if seen := [{"grain": "seen", "version": it["place"], "agent": it["agent"]} for it in corrections]:
        yield f"INSERT INTO rollup_rows FORMAT JSONEachRow\n{json.dumps(seen)}"


def keep_rolling_up(store: Store, stop: threading.Event) -> None:
    """Until told to stop. A ClickHouse user who may only read leaves it to others."""
    while not stop.is_set():
        started = time.monotonic()
        if any(offset >= BLOCK_OFFSETS for offset in store.log.learned().values()):
            with suppress(Forbidden):
                roll_up(store, stop)
        stop.wait(max(_PAUSE_SECONDS, (time.monotonic() - started) * (1 / _SHARE_OF_TIME - 1)))
