import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from strop_processors import versions
from strop_schemas.json_codec import parse_fields
from strop_streams.embedded.log import SqliteLog
from strop_streams.store import open_store
from tests.support import traffic


@pytest.fixture
def sent(monkeypatch):
    decisions, append = [], SqliteLog.append_decisions
    monkeypatch.setattr(SqliteLog, "append_decisions", lambda log, new: (decisions.extend(new), append(log, new)))
    return decisions


def overwrite(folder, pattern):
    paths = [path for path in folder.rglob(pattern) if path.is_file()]
    assert paths
    for path in paths:
        path.write_bytes(b"junk")


@pytest.mark.parametrize(
    "damage",
    [shutil.rmtree, lambda it: overwrite(it, "*.sql"), lambda it: overwrite(it, "*.bin")],
    ids=["gone", "sql", "bin"],
)
def test_rebuild_recreates_damaged_tables_and_sends_nothing(learned, embedded_home, sent, damage):
    expected = learned.contents()
    damage(embedded_home / "clickhouse")
    assert learned.json("rebuild") == {"runs": 900, "decisions": len(expected["decisions"])}
    assert (learned.contents(), sent) == (expected, [])


def test_a_damaged_snapshot_sends_only_what_is_new(learned, sent, caplog):
    with open_store() as store, store.database() as database:
        database.execute(
            "ALTER TABLE snapshot_rows UPDATE state = 'junk' WHERE agent != '' SETTINGS mutations_sync = 1"
        )
    learned.ingest([{"type": "policy_set", "agent": "agent-0", "min_sample": 7}])
    assert "from the start" in caplog.text
    assert [decision.kind for decision in sent] == ["policy_changed"]
    assert learned.call("replay", "--verify").code == 0


def test_a_query_notices_a_new_snapshot_version_and_drops_the_old_rows(learned, sent, monkeypatch):
    expected = learned.contents()
    with open_store() as store, store.database() as database:
        database.execute("INSERT INTO report_rows VALUES ('obsolete', 'agent-0', '', 1, '{}')")
    monkeypatch.setattr(versions, "SNAPSHOT_VERSION", 99)
    assert (learned.contents(), sent) == (expected, [])
    assert learned.sql("SELECT DISTINCT version FROM snapshot_rows") == [{"version": f"99.{versions.RULES_VERSION}"}]


def test_a_process_that_holds_the_store_carries_on_after_a_rebuild(learned):
    more = [parse_fields(run) for run in traffic.runs(200, ["agent-0", "agent-1"], seed=2)]
    with open_store() as store:
        store.log.append(more[:100])
        store.learn()
        subprocess.run([sys.executable, "-m", "strop", "rebuild"], check=True)
        store.log.append(more[100:])
        store.learn()
    assert learned.sql("SELECT count() AS n FROM runs") == [{"n": 1_100}]
    assert learned.json("replay", "--verify")["decisions"] == len(learned.sql("SELECT seq FROM decisions"))


def test_a_rebuild_that_fails_leaves_the_working_tables(learned, embedded_home):
    expected = learned.contents()
    with closing(sqlite3.connect(embedded_home / "log.sqlite")) as log, log:
        log.execute("UPDATE segments SET lines = x'00'")
    assert (learned.call("rebuild").code, learned.contents()) == (2, expected)
    assert [path.name for path in embedded_home.glob("clickhouse*")] == ["clickhouse"]


def test_tables_with_a_truncated_file_are_made_again(learned, embedded_home, caplog):
    overwrite(embedded_home / "clickhouse" / "data" / "strop" / "run_rows", "data.bin")
    assert learned.sql("SELECT count() AS n FROM runs") == [{"n": 900}]
    assert "run_rows are damaged" in caplog.text
