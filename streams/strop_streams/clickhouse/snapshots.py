"""Snapshots, kept beside the rows that they vouch for, so that neither outlives the other."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import cramjam
import msgspec
import pyarrow as pa
from xxhash import xxh3_64_digest

from strop_processors import versions
from strop_schemas import limits
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.projections import to_table
from strop_streams.log import Positions
from strop_streams.recorded import newer_rules
from strop_streams.snapshots import BadSnapshot, Manifest, snapshot_version

# No agent has an empty name.
_MANIFEST = ""
_RULES = "toUInt32OrZero(splitByChar('.', version)[2])"
_WHERE = "WHERE startsWith(version, {format:String}) AND log_partition = {partition:UInt16}"
# Parameters travel in the URL, whose fields a server limits to 128 KB. So names go as hashes, this many at a time.
_NAMES_A_QUERY = 2_000

# A block of ids has a longer name than any agent.
_IS_BLOCK = f"(lengthUTF8(agent) > {limits.NAME_CHARS})"
_IN_PARTITION = "WHERE log_partition = {partition:UInt16}"
_AGENT_HASHES = f"""
    SELECT xxh3(agent) AS hash FROM run_rows {_IN_PARTITION} GROUP BY agent
    UNION DISTINCT SELECT xxh3(agent) FROM event_rows {_IN_PARTITION} GROUP BY agent
"""


class Snapshots:
    """Only agents that changed are saved, and each is loaded when its next event comes.

    A state is a fact about its offset, whoever wrote it and when. So a stale worker's rows harm nothing, and a state
    newer than the manifest is used as it is.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._version = snapshot_version()
        self._format = f"{versions.SNAPSHOT_VERSION}."

    def manifest(self, partition: int) -> Manifest:
        for _, _, state in self.load(partition, [_MANIFEST]):
            try:
                return msgspec.msgpack.decode(state, type=Manifest)
            except msgspec.DecodeError as error:
                raise BadSnapshot(partition, str(error)) from None
        return Manifest()

    def load(self, partition: int, agents: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        query = f"""
            SELECT agent, log_offset, state FROM snapshot_rows {_WHERE} AND xxh3(agent) IN {{hashes:Array(UInt64)}}
            AND agent BETWEEN {{first:String}} AND {{last:String}} ORDER BY {_RULES} DESC, log_offset DESC
            LIMIT 1 BY agent
        """
        names = iter(sorted(agents))
        while chunk := list(islice(names, _NAMES_A_QUERY)):
            hashes = [int.from_bytes(xxh3_64_digest(name.encode())) for name in chunk]
            where = {"format": self._format, "partition": partition, "first": chunk[0], "last": chunk[-1]}
            result = self._database.fetch(query, "ArrowStream", where | {"hashes": hashes})
            for rows in pa.ipc.open_stream(result) if result else ():
                states = rows["state"].view(pa.binary()).to_pylist()
                for agent, offset, state in zip(*rows.select([0, 1]).to_pydict().values(), states, strict=True):
                    if xxh3_64_digest(state[8:]) != state[:8]:
                        raise BadSnapshot(partition, "its checksum is wrong")
                    yield agent, offset, bytes(cramjam.zstd.decompress(state[8:]))

    def save(self, partition: int, states: Mapping[str, tuple[int, bytes]]) -> None:
        where, rows = {"version": self._version, "log_partition": partition}, []
        for agent, (offset, state) in states.items():
            packed = bytes(cramjam.zstd.compress(state, level=1))
            rows.append(where | {"agent": agent, "log_offset": offset, "state": xxh3_64_digest(packed) + packed})
        self._database.insert("snapshot_rows", to_table(rows))

    def save_manifest(self, partition: int, manifest: Manifest) -> None:
        self.save(partition, {_MANIFEST: (manifest.offset, msgspec.msgpack.encode(manifest))})

    def claim(self, partition: int) -> None:
        """Clear away snapshots of another format, and their rows. Raises StropError if newer rules made any."""
        is_other, where = "NOT startsWith(version, {format:String})", {"format": self._format, "partition": partition}
        query = f"SELECT countIf({is_other}) AS found, max({_RULES}) AS rules FROM snapshot_rows {_IN_PARTITION}"
        (left,) = self._database.query(query, **where)
        if left["rules"] > versions.RULES_VERSION:
            raise newer_rules(left["rules"])
        if not left["found"]:
            return
        self._delete_stale_rows(partition)
        self.discard(partition)
        # From here on an older release refuses the partition.
        self.save_manifest(partition, Manifest())
        self._database.execute(f"DELETE FROM snapshot_rows {_IN_PARTITION} AND {is_other}", **where)

    def discard(self, partition: int) -> None:
        self._database.execute(f"DELETE FROM snapshot_rows {_WHERE}", format=self._format, partition=partition)
        # Other rules may give the runs other patterns. Workers do this side by side, so the table itself stays.
        self._database.execute("TRUNCATE TABLE rollup_rows SETTINGS max_table_size_to_drop = 0")

    def delete_older_states(self, partition: int) -> None:
        """Those of earlier rules, which an upgrade has saved anew. Blocks of ids keep the version that wrote them."""
        self._delete_now(partition, f"{_RULES} < {versions.RULES_VERSION} AND NOT {_IS_BLOCK}")

    def delete_id_blocks(self, cut: Positions) -> None:
        """Those that were saved before the cut, once checkpoints hold their ids."""
        for partition, offset in cut.items():
            self._delete_now(partition, f"log_offset <= {offset:d} AND {_IS_BLOCK}")

    def _delete_now(self, partition: int, condition: str) -> None:
        deletion = f"ALTER TABLE snapshot_rows DELETE {_IN_PARTITION} AND {condition} SETTINGS mutations_sync = 2"
        self._database.execute(deletion, partition=partition)

    def _delete_stale_rows(self, partition: int) -> None:
        """What another release's fold wrote and this one's might not overwrite. Decisions stay."""
        # Listed first, because chDB cannot run a subquery inside a DELETE.
        agents = (row["hash"] for row in self._database.query(_AGENT_HASHES, partition=partition))
        while hashes := list(islice(agents, _NAMES_A_QUERY)):
            self._database.execute("DELETE FROM report_rows WHERE xxh3(agent) IN {hashes:Array(UInt64)}", hashes=hashes)
        for table in ("run_rows", "event_rows", "rejection_rows"):
            self._database.execute(f"DELETE FROM {table} {_IN_PARTITION}", partition=partition)
