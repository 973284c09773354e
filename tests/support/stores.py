"""What a store has learned, in a form by which two stores can be compared."""

import cramjam

from strop_streams.checkpoints.checkpoint import checkpoints_in, states_in
from strop_streams.clickhouse.migrations import table_names
from strop_streams.export import export_lines
from strop_streams.settings import Settings
from strop_streams.store import open_store

_CONTENTS = {
    "runs": "SELECT * EXCEPT (time, log_partition, log_offset, block) FROM runs ORDER BY agent, place",
    "decisions": "SELECT * EXCEPT (time, logged_at) FROM decisions ORDER BY agent, seq",
    "reports": "SELECT * EXCEPT place FROM reports ORDER BY kind, agent, key",
}


def contents(query):
    """Everything but where and when it was logged."""
    return {name: query(sql) for name, sql in _CONTENTS.items()}


def places_holding(home, *texts):
    """Where an embedded store holds each text: in a file as it is, or compressed or encoded."""
    blobs = [(path.name, path.read_bytes()) for path in home.rglob("*") if path.is_file()]
    with open_store(Settings(home=home)) as store:
        blobs.append(("export", b"".join(export_lines(store.log))))
        checkpoints = checkpoints_in(store.log.read_sealed())
        blobs += [("checkpoint", state) for _, state in states_in(store.log.read_sealed(), checkpoints)]
        with store.database() as database:
            blobs += [(table, database.fetch(f"SELECT * FROM {table}", "RowBinary")) for table in table_names()]
            states = database.query("SELECT hex(substring(state, 9)) AS packed FROM snapshot_rows")
    blobs += [("snapshot", bytes(cramjam.zstd.decompress(bytes.fromhex(row["packed"])))) for row in states]
    found = {text: sorted({name for name, blob in blobs if text.lower().encode() in blob.lower()}) for text in texts}
    return {text: places for text, places in found.items() if places}
