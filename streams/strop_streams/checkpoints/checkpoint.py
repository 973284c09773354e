"""What a checkpoint holds. Every part is JSON Lines, so that a log or an export can carry it as it is."""

from base64 import b64decode, b64encode
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from strop_schemas.errors import StropError
from strop_streams.log import CHECKPOINT, SEALED_PART_BYTES, Sealed

# The other kinds of part are named after the table whose rows they hold.
STATE = "state"

_STATE_BYTES_A_LINE = 2**19
_WAITING_BYTES = 64 * 2**20


class DamagedCheckpoint(StropError):
    def __init__(self, agent: str, problem: str) -> None:
        super().__init__(f"the checkpoint of agent {agent!r} was changed or damaged: {problem}")
        self.agent = agent


class Checkpoint(msgspec.Struct, forbid_unknown_fields=True):
    """One agent after `place` events. For input that was rejected under a name with no events, `place` is 0."""

    agent: str
    # It covers the agent's events before this offset of its partition.
    offset: int = 0
    place: int = 0
    seq: int = 0
    events_hash: str = ""
    # The seal over decisions 1 to `seq`.
    decisions_hash: str = ""
    # The first of them that did not follow from its events. Sealing must not hide that.
    doubted_seq: int | None = None
    # For each kind of part: how many lines, and their SHA-256.
    parts: dict[str, tuple[int, str]] = {}
    # Of the fields above.
    digest: str = ""

    @classmethod
    def read(cls, part: Sealed) -> Self:
        try:
            checkpoint = msgspec.json.decode(part.data, type=cls)
        except msgspec.DecodeError as error:
            raise DamagedCheckpoint(part.agent, str(error)) from None
        if checkpoint.agent != part.agent or checkpoint.digest != checkpoint.own_digest():
            raise DamagedCheckpoint(part.agent, "its digest is wrong")
        return checkpoint

    def own_digest(self) -> str:
        return sha256(msgspec.json.encode(replace(self, digest=""), order="sorted")).hexdigest()


def checkpoints_in(parts: Iterable[Sealed]) -> dict[str, Checkpoint]:
    return {part.agent: Checkpoint.read(part) for part in parts if part.kind == CHECKPOINT}


def rows_in(part: Sealed) -> list[Any]:
    try:
        return msgspec.json.Decoder().decode_lines(part.data)
    except msgspec.DecodeError as error:
        raise DamagedCheckpoint(part.agent, str(error)) from None


def state_lines(state: bytes) -> list[str]:
    starts = range(0, len(state), _STATE_BYTES_A_LINE)
    return [b64encode(state[start : start + _STATE_BYTES_A_LINE]).decode() for start in starts]


def states_in(parts: Iterable[Sealed], checkpoints: dict[str, Checkpoint]) -> Iterator[tuple[str, bytes]]:
    """The state of each of these agents that has one, once it is whole and its hash holds."""
    waiting, hashes = defaultdict[str, list[Sealed]](list), PartHashes()
    missing = {agent for agent, checkpoint in checkpoints.items() if STATE in checkpoint.parts}
    for part in parts:
        if part.kind == STATE and (agent := part.agent) in missing:
            waiting[agent].append(hashes.add(part))
            if hashes.of(agent)[STATE] == checkpoints[agent].parts[STATE]:
                missing.remove(agent)
                yield agent, b"".join(b64decode(line) for it in waiting.pop(agent) for line in rows_in(it))
    if missing:
        raise DamagedCheckpoint(min(missing), "its state does not match its hash")


class PartHashes:
    """The lines of each agent and kind, counted and hashed as they pass."""

    def __init__(self) -> None:
        self._hashes: defaultdict[str, defaultdict[str, Any]] = defaultdict(lambda: defaultdict(sha256))
        self._lines: Counter[tuple[str, str]] = Counter()

    def add(self, part: Sealed) -> Sealed:
        if part.kind != CHECKPOINT:
            self._hashes[part.agent][part.kind].update(part.data)
            self._lines[part.agent, part.kind] += part.data.count(b"\n")
        return part

    def agents(self) -> set[str]:
        return set(self._hashes)

    def of(self, agent: str) -> dict[str, tuple[int, str]]:
        return {kind: (self._lines[agent, kind], it.hexdigest()) for kind, it in self._hashes.get(agent, {}).items()}


def checked(parts: Iterable[Sealed], checkpoints: dict[str, Checkpoint]) -> Iterator[Sealed]:
    """Passes every part on. After the last, raises DamagedCheckpoint unless they are what the checkpoints list."""
    hashes = PartHashes()
    yield from map(hashes.add, parts)
    for agent in sorted(hashes.agents() | checkpoints.keys()):
        listed, found = checkpoints[agent].parts if agent in checkpoints else {}, hashes.of(agent)
        if differing := sorted(kind for kind in listed | found if listed.get(kind) != found.get(kind)):
            raise DamagedCheckpoint(agent, f"its {differing[0]} does not match its hash")


def require_whole(parts: Iterable[Sealed], checkpoints: dict[str, Checkpoint]) -> None:
    deque(checked(parts, checkpoints), maxlen=0)


class PartWriter:
    """Gathers lines of many agents and kinds into parts. Call `take` often, and `finish` once."""

    def __init__(self) -> None:
        self._hashes = PartHashes()
        self._waiting: defaultdict[tuple[str, str], bytearray] = defaultdict(bytearray)
        self._waiting_bytes = 0
        self._ready: list[Sealed] = []

    def add(self, agent: str, kind: str, row: object) -> None:
        line, lines = msgspec.json.encode(row) + b"\n", self._waiting[agent, kind]
        if lines and len(lines) + len(line) > SEALED_PART_BYTES:
            self._close(agent, kind)
        self._waiting[agent, kind] += line
        self._waiting_bytes += len(line)
        if self._waiting_bytes > _WAITING_BYTES:
            self._close_all()

    def agents(self) -> set[str]:
        return self._hashes.agents() | {agent for agent, _ in self._waiting}

    def take(self) -> list[Sealed]:
        ready, self._ready = self._ready, []
        return ready

    def finish(self, checkpoints: dict[str, Checkpoint]) -> Iterator[Sealed]:
        """The last parts, then each agent's checkpoint with its hashes filled in."""
        self._close_all()
        yield from self.take()
        for agent in sorted(self._hashes.agents() | checkpoints.keys()):
            checkpoint = replace(checkpoints.get(agent) or Checkpoint(agent), parts=self._hashes.of(agent))
            checkpoint.digest = checkpoint.own_digest()
            yield Sealed(agent, CHECKPOINT, msgspec.json.encode(checkpoint) + b"\n")

    def _close(self, agent: str, kind: str) -> None:
        lines = self._waiting.pop((agent, kind))
        self._waiting_bytes -= len(lines)
        self._ready.append(self._hashes.add(Sealed(agent, kind, bytes(lines))))

    def _close_all(self) -> None:
        for agent, kind in list(self._waiting):
            self._close(agent, kind)
