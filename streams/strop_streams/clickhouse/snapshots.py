"""Snapshots, kept beside the rows that they vouch for, so that neither outlives the other."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import cramjam
import msgspec
import pyarrow as pa
from xxhash import xxh3_64_digest

from strop_processors.registry import RULES_VERSION
from strop_processors.snapshot import SNAPSHOT_VERSION
from strop_schemas.errors import StropError
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.projections import to_table

# No agent has an empty name.
_MANIFEST = ""
_WHERE = "WHERE version = {version:String} AND log_partition = {partition:UInt16}"
# Parameters travel in the URL, whose fields a server limits to 128 KB. So names go as hashes, this many at a time.
_NAMES_A_QUERY = 2_000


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


class Snapshots:
    """Only agents that changed are saved, and each is loaded when its next event comes.

    A state is a fact about its offset, whoever wrote it and when. So a stale worker's rows harm nothing, and a state
    newer than the manifest is used as it is.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._version = f"{SNAPSHOT_VERSION}.{RULES_VERSION}"

    def manifest(self, partition: int) -> Manifest:
        for _, _, state in self.load(partition, [_MANIFEST]):
            return msgspec.msgpack.decode(state, type=Manifest)
        return Manifest()

    def load(self, partition: int, agents: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """The newest saved state of each agent that has one, with its offset."""
        query = f"""
            SELECT agent, log_offset, state FROM snapshot_rows {_WHERE} AND xxh3(agent) IN {{hashes:Array(UInt64)}}
            AND agent BETWEEN {{first:String}} AND {{last:String}} ORDER BY log_offset DESC LIMIT 1 BY agent
        """
        names = iter(sorted(agents))
        while chunk := list(islice(names, _NAMES_A_QUERY)):
            hashes = [int.from_bytes(xxh3_64_digest(name.encode())) for name in chunk]
            where = {"version": self._version, "partition": partition, "first": chunk[0], "last": chunk[-1]}
            result = self._database.fetch(query, "ArrowStream", where | {"hashes": hashes})
            for rows in pa.ipc.open_stream(result) if result else ():
                states = rows["state"].view(pa.binary()).to_pylist()
                for agent, offset, state in zip(*rows.select([0, 1]).to_pydict().values(), states, strict=True):
                    if xxh3_64_digest(state[8:]) != state[:8]:
                        raise BadSnapshot(partition, "its checksum is wrong")
                    yield agent, offset, bytes(cramjam.zstd.decompress(state[8:]))

    def save(self, partition: int, offset: int, states: Mapping[str, bytes]) -> None:
        where = {"version": self._version, "log_partition": partition, "log_offset": offset}
        packed = {agent: bytes(cramjam.zstd.compress(state, level=1)) for agent, state in states.items()}
        rows = [where | {"agent": agent, "state": xxh3_64_digest(state) + state} for agent, state in packed.items()]
        self._database.insert("snapshot_rows", to_table(rows))

    def save_manifest(self, partition: int, manifest: Manifest) -> None:
        self.save(partition, manifest.offset, {_MANIFEST: msgspec.msgpack.encode(manifest)})

    def discard(self, partition: int) -> None:
        self._database.execute(f"DELETE FROM snapshot_rows {_WHERE}", version=self._version, partition=partition)
