"""Folds the embedded log into a new folder of tables, on every core if the log is long."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from strop_streams.base_store import OnProgress
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.migrations import migrate, table_names
from strop_streams.embedded.log import PARTITION, SqliteLog
from strop_streams.embedded.tables import remove
from strop_streams.shards import Shard, in_processes, shards_for
from strop_streams.snapshots import Manifest

_TABLE_FOLDERS = "SELECT name, data_paths[1] AS path FROM system.tables WHERE database = currentDatabase()"


def build_tables(log: SqliteLog, folder: Path, memory_mb: int, on_progress: OnProgress | None = None) -> None:
    """If it fails, nothing is left of the folder."""
    end = log.ends()[PARTITION]
    shards = shards_for(end - log.beginning(PARTITION)[0])
    scratch = folder.with_name(f"{folder.name}-shards")
    try:
        remove(folder)
        remove(scratch)
        if len(shards) == 1:
            with closing(Database.embedded(folder)) as database:
                _fold(log, database, end, memory_mb, None, on_progress)
        else:
            scratch.mkdir()
            _join(in_processes(partial(_build_shard, log.path.parent, scratch, end, memory_mb), shards), folder)
    except BaseException:
        remove(folder)
        raise
    finally:
        remove(scratch)


def _fold(
    log: SqliteLog,
    database: Database,
    end: int,
    memory_mb: int,
    covers: Callable[[str], bool] | None,
    on_progress: OnProgress | None = None,
) -> None:
    from strop_streams.pipeline import Pipeline  # River and Arrow, which a query does without

    migrate(database)
    pipeline = Pipeline(log, database, lambda _: None, memory_mb)
    while (offset := pipeline.resume(PARTITION).offset) < end:
        if on_progress:
            on_progress(end - offset)
        pipeline.fold_next(PARTITION, end, covers)
        pipeline.commit(in_bulk=True)
    pipeline.checkpoint()


def _build_shard(
    home: Path, scratch: Path, end: int, memory_mb: int, shard: Shard
) -> tuple[Manifest, list[tuple[str, Path]]]:
    """Returns its manifest, and the folder of each part of each table."""
    from strop_streams.clickhouse.snapshots import Snapshots

    with closing(SqliteLog(home)) as log, closing(Database.embedded(scratch / str(shard.number))) as database:
        _fold(log, database, end, max(1, memory_mb // shard.of), shard.covers)
        manifest = Snapshots(database).manifest(PARTITION)
        database.execute("ALTER TABLE snapshot_rows DELETE WHERE agent = '' SETTINGS mutations_sync = 1")
        # Set aside, so that no merge can replace a part before it is moved.
        folders = {row["name"]: Path(row["path"]) for row in database.query(_TABLE_FOLDERS)}
        for table in table_names():
            database.execute(f"ALTER TABLE {table} DETACH PARTITION ALL")
    return manifest, [(table, part) for table in table_names() for part in (folders[table] / "detached").iterdir()]


def _join(shards: list[tuple[Manifest, list[tuple[str, Path]]]], folder: Path) -> None:
    """Moves the shards' files into one set of tables."""
    from strop_streams.clickhouse.snapshots import Snapshots

    with closing(Database.embedded(folder)) as database:
        migrate(database)
        folders = {row["name"]: Path(row["path"]) for row in database.query(_TABLE_FOLDERS)}
        for _, parts in shards:
            for table, part in parts:
                part.rename(folders[table] / "detached" / part.name)
                database.execute(f"ALTER TABLE {table} ATTACH PART '{part.name}'")
        (manifest, _), *others = shards
        for other, _ in others:
            manifest.agents |= {agent: at for agent, at in other.agents.items() if at >= manifest.agents.get(agent, 0)}
            # To a shard, every agent of the others is behind.
            manifest.behind &= other.behind
        Snapshots(database).save_manifest(PARTITION, manifest)
