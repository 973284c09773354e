"""A store's two logs as JSON Lines. `ingest --operator` reads the events back, and skips the other lines."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

import msgspec

from strop_processors import versions
from strop_schemas.json_codec import encode_lines
from strop_streams.event_keys import event_keys
from strop_streams.log import CHECKPOINT, ERASED_KEYS, Batch, Log, Positions, Sealed, history_moved
from strop_streams.shares import only_agents

EXPORT_VERSION = 2
# Of the file's own lines: the first, the last, those of checkpoints, and those that say whether the events after them
# had been learned.
HEADER_TYPE = "export"
DECISION_TYPE = "decision"


def export_lines(log: Log, covers: Callable[[str], bool] | None = None) -> Iterator[bytes]:
    """Of every agent, or those that `covers` accepts.

    Read in this order, the decisions cover every learned event, and the events cover every decision.
    """
    checkpoints, learned = list(log.read_sealed(CHECKPOINT)), log.learned()
    counts = {"events": 0, "decisions": 0}
    yield _line(type=HEADER_TYPE, version=EXPORT_VERSION, rules_version=versions.RULES_VERSION)
    for decisions, _ in log.read_decisions({}):
        decisions = [it for it in decisions if not covers or covers(it.agent)]
        counts["decisions"] += len(decisions)
        yield b"".join(_line(type=DECISION_TYPE, **vars(decision)) for decision in decisions)
    for part in log.read_sealed() if checkpoints else ():
        if not covers or covers(part.agent):
            yield _sealed_lines(part)
    # On Kafka, an erased run that is sent again lies in the topic, though it is never learned.
    erased = {int(key) for part in log.read_sealed(ERASED_KEYS) for key in part.data.split()}
    were_learned = True
    for batch, are_learned in split_at(log.read({}, log.ends()), learned):
        if are_learned != were_learned:
            were_learned = are_learned
            yield _line(type=HEADER_TYPE, learned=are_learned)
        events = list((only_agents(batch, covers) if covers else batch).events)
        if erased:
            events = [event for event, key in zip(events, event_keys(events), strict=True) if key not in erased]
        counts["events"] += len(events)
        yield encode_lines(events)
    if checkpoints != list(log.read_sealed(CHECKPOINT)):
        raise history_moved()
    yield _line(type=HEADER_TYPE, **counts)


def split_at(batches: Iterable[Batch], learned: Positions) -> Iterator[tuple[Batch, bool]]:
    """The batches, cut so that each is wholly learned or wholly not."""
    for batch in batches:
        cut = bisect_left(batch.offsets, learned.get(batch.partition, 0))
        for part, is_learned in ((slice(cut), True), (slice(cut, None), False)):
            if offsets := batch.offsets[part]:
                events, times = batch.events[part], batch.logged_at_ms[part]
                yield Batch(batch.partition, events, offsets, times, offsets[-1] + 1), is_learned


def _sealed_lines(part: Sealed) -> bytes:
    start = _line(type=HEADER_TYPE, sealed=part.kind, agent=part.agent).removesuffix(b"}\n") + b',"line":'
    return b"".join(start + line + b"}\n" for line in part.data.split(b"\n")[:-1])


def _line(**fields: object) -> bytes:
    return msgspec.json.encode(fields) + b"\n"
