"""The files behind the tables, which ClickHouse calls parts."""

from collections.abc import Collection

from strop_streams.clickhouse.database import Database

_HERE = "database = currentDatabase()"


def delete_replaced_parts(database: Database) -> None:
    """ClickHouse does so about every 30 seconds, which a short command never sees, and after dropping a partition."""
    replaced = f"SELECT table, any(partition_id) = 'all' AS is_whole FROM system.parts WHERE {_HERE} AND NOT active"
    for row in database.query(f"{replaced} AND endsWith(table, '_rows') GROUP BY table"):
        unused = "none" if row["is_whole"] else "65534"
        database.execute(f"ALTER TABLE {row['table']} DROP PARTITION ID '{unused}'")


def tables_with_broken_parts(database: Database) -> list[str]:
    """ClickHouse sets such a part aside as it starts, and answers without its rows."""
    query = f"SELECT DISTINCT table FROM system.detached_parts WHERE {_HERE} AND reason LIKE 'broken%' ORDER BY table"
    return [row["table"] for row in database.query(query)]


def merge_away_old_rows(database: Database, tables: Collection[str]) -> None:
    """Rewrite the tables, so that no file holds a row that was replaced or deleted."""
    query = f"SELECT DISTINCT table, partition_id FROM system.parts WHERE {_HERE} AND active"
    for row in database.query(query):
        if row["table"] in tables:
            database.execute(f"OPTIMIZE TABLE {row['table']} PARTITION ID '{row['partition_id']}' FINAL")
    delete_replaced_parts(database)


def delete_tombstones(database: Database) -> None:
    """A report with no body hides its older rows. In the oldest part, a merge has left none to hide."""
    parts = f"SELECT name, level FROM system.parts WHERE {_HERE} AND active AND table = 'report_rows'"
    for part in database.query(f"{parts} ORDER BY min_block_number LIMIT 1"):
        if part["level"]:
            deletion = f"ALTER TABLE report_rows DELETE WHERE body = '' AND _part = '{part['name']}'"
            database.execute(f"{deletion} SETTINGS mutations_sync = 2")
    delete_replaced_parts(database)


def drop_rollups(database: Database) -> None:
    """Call it once old rows have changed or gone. One that is being made meanwhile lands in the table that goes."""
    drop = "DROP TABLE IF EXISTS old_rollups SYNC SETTINGS max_table_size_to_drop = 0"
    for sql in (drop, "CREATE TABLE old_rollups AS rollup_rows", "EXCHANGE TABLES old_rollups AND rollup_rows", drop):
        database.execute(sql)
