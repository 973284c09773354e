"""Brings a database to this release's tables and views."""

import re
from graphlib import TopologicalSorter
from hashlib import sha256
from importlib.resources import files

from strop_schemas.errors import StropError
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.report_views import report_views

_HISTORY = """
CREATE TABLE IF NOT EXISTS schema_history (version UInt32, views_hash String, at DateTime64(6) DEFAULT now64(6))
ENGINE = MergeTree ORDER BY at
"""


def _sql_files(folder: str) -> dict[str, str]:
    paths = sorted((files("strop_streams") / "sql" / folder).iterdir(), key=lambda path: path.name)
    return {path.name.removesuffix(".sql"): path.read_text("utf-8") for path in paths if path.name.endswith(".sql")}


def table_names() -> list[str]:
    """Of the tables that hold rows or snapshots. Snapshots come last."""
    names = re.findall(r"CREATE TABLE IF NOT EXISTS (\w+)", "".join(_sql_files("migrations").values()))
    return sorted(names, key=lambda name: name == "snapshot_rows")


def migrate(database: Database) -> None:
    """Migrations are numbered and can each be run twice, so several processes may do this at once.

    Views hold no data, so they have no migrations: all are replaced whenever one has changed.
    """
    migrations, views = list(_sql_files("migrations").values()), _sql_files("views") | report_views()
    wanted = {"version": len(migrations), "views_hash": sha256(repr(views).encode()).hexdigest()}
    found = {"version": 0}
    if database.query("EXISTS TABLE schema_history")[0]["result"]:
        (found,) = database.query("SELECT version, views_hash FROM schema_history ORDER BY at DESC LIMIT 1") or [found]
    if found == wanted:
        return
    if found["version"] > len(migrations):
        raise StropError(f"the tables have version {found['version']}, and this Strop knows {len(migrations)}: upgrade")
    for migration in migrations[found["version"] :]:
        for statement in migration.removesuffix(";\n").split(";\n"):
            database.execute(statement)
    sources = {name: views.keys() & re.findall(r"\b(?:FROM|JOIN)\s+(\w+)", sql) for name, sql in views.items()}
    for name in TopologicalSorter(sources).static_order():
        database.execute(f"CREATE OR REPLACE VIEW {name} AS\n{views[name]}")
    database.execute(_HISTORY)
    database.execute(
        "INSERT INTO schema_history (version, views_hash) SELECT {version:UInt32}, {views_hash:String}", **wanted
    )
