"""What a snapshot is, wherever it is kept."""

from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

import msgspec

from strop_processors import versions
from strop_schemas.errors import StropError


def snapshot_version() -> str:
    """What this release saves under. It also reads the same format under older rules."""
    return f"{versions.SNAPSHOT_VERSION}.{versions.RULES_VERSION}"


class BadSnapshot(StropError):
    """A snapshot is damaged or incomplete. The log can always make it again."""

    def __init__(self, partition: int, cause: str) -> None:
        super().__init__(f"the snapshot of partition {partition} cannot be used: {cause}")
        self.partition = partition


class Manifest(msgspec.Struct):
    """A partition at one offset. Written last, it makes the agents' states before it a snapshot."""

    offset: int = 0
    # For each agent, the offset at which its state was last saved.
    agents: dict[str, int] = {}
    # What the log's reader must remember to judge later records.
    reader_state: bytes = b""
    # In a fold from the start, the agents that have not reached their last recorded decision.
    behind: set[str] = set()
    # Every agent has changed to these rules, or is behind.
    rules_version: int = msgspec.field(default_factory=lambda: versions.RULES_VERSION)


class SnapshotStore(Protocol):
    def manifest(self, partition: int) -> Manifest: ...

    def load(self, partition: int, agents: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """The newest saved state of each agent that has one, with its offset."""

    def save(self, partition: int, states: Mapping[str, tuple[int, bytes]]) -> None:
        """Each agent's state, with the offset that it has reached."""

    def save_manifest(self, partition: int, manifest: Manifest) -> None: ...
