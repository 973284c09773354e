"""Runs an audit of a long history on every core."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from strop_schemas.audit import Finding, Verification
from strop_streams.audit.export_file import ExportedHistory
from strop_streams.audit.history import MOST_FINDINGS, History, StoredHistory
from strop_streams.audit.moments import Moment
from strop_streams.audit.replay import Audit
from strop_streams.audit.verify import verify
from strop_streams.settings import Settings
from strop_streams.shards import Shard, in_processes, shards_for
from strop_streams.store import open_log

Result = TypeVar("Result")

_COUNTS = ("events", "decisions", "under_older_rules", "sealed", "not_made_yet", "agents_in_doubt")


def verify_in_parallel(audit: Audit, until: Moment) -> tuple[Verification, dict[str, int]]:
    """As `verify`."""
    results = _in_shards(audit, partial(verify, until=until))
    counts: dict[str, Any] = {name: sum(getattr(it, name) for it, _ in results) for name in _COUNTS}
    verdict = Verification(**counts)
    for own, _ in results:
        verdict.findings += [finding for finding in own.findings if finding not in verdict.findings]
    verdict.verified, verdict.findings = not verdict.findings, verdict.findings[: 2 * MOST_FINDINGS]
    return verdict, {agent: place for _, places in results for agent, place in places.items()}


def by_agent_in_parallel(audit: Audit, items: Callable[[Audit], Iterable[Any]]) -> list[Any]:
    """For a question whose items each have an `agent`, and come in that order."""
    found = [item for own in _in_shards(audit, partial(_listed, items)) for item in own]
    return sorted(found, key=lambda item: item.agent)


def _listed(items: Callable[[Audit], Iterable[Result]], audit: Audit) -> list[Result]:
    return list(items(audit))


def _in_shards(audit: Audit, work: Callable[[Audit], Result]) -> list[Result]:
    shards = shards_for(audit.history.size)
    if audit.source is None or len(shards) == 1:
        return [work(audit)]
    results = in_processes(partial(_in_shard, work, audit.source, audit.covers, audit.memory_mb), shards)
    for _, damage in results:
        for finding in damage:
            audit.history.note(finding)
    return [result for result, _ in results]


def _in_shard(
    work: Callable[[Audit], Result],
    source: Settings | Path,
    covers: Callable[[str], bool],
    memory_mb: int,
    shard: Shard,
) -> tuple[Result, list[Finding]]:
    with ExitStack() as stack:
        in_shard: Callable[[str], bool] = shard.covers
        history: History
        if isinstance(source, Path):
            history = ExportedHistory(source)
        elif len(ends := (log := stack.enter_context(closing(open_log(source)))).ends()) < shard.of:
            history = StoredHistory(log)
        else:
            # Then a process need read only its own partitions.
            own = set(sorted(ends)[shard.number :: shard.of])
            history, in_shard = StoredHistory(log, partitions=own), lambda agent: log.partition_of(agent) in own
        audit = Audit(history, max(1, memory_mb // shard.of), lambda agent: in_shard(agent) and covers(agent))
        return work(audit), history.damage
