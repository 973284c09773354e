import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from strop_schemas.run import Run
from strop_streams.embedded.log import SqliteLog
from tests.support import traffic

RUNS = "SELECT count() AS n FROM runs"
DECISIONS = "SELECT * EXCEPT logged_at FROM decisions ORDER BY agent, seq"


def test_a_backup_of_a_store_in_use_outlives_what_a_killed_process_left(learned, embedded_home, tmp_path):
    expected, backup = learned.sql(DECISIONS), tmp_path / "backup"
    with closing(SqliteLog(embedded_home)) as log:
        log.append([Run("late", True, "before")])
        learned.output("backup", backup)
        log.append([Run("late", True, "after")])
        assert "is in use" in learned.call("restore", "--replace", backup).err
        shutil.copy(embedded_home / "log.sqlite-wal", tmp_path / "wal")
    shutil.copy(tmp_path / "wal", embedded_home / "log.sqlite-wal")
    assert "--replace" in learned.call("restore", backup).err
    assert "Verified" in learned.output("restore", "--replace", backup)
    assert learned.sql("SELECT run_id FROM runs WHERE agent = 'late'") == [{"run_id": "before"}]
    assert learned.sql(DECISIONS) == expected


def test_damage_is_neither_backed_up_nor_restored(learned, embedded_home, tmp_path):
    learned.output("backup", good := tmp_path / "good")
    whole = good.read_bytes()
    (cut := tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    result = learned.call("restore", "--replace", cut)
    assert (result.code, f"{cut}" in result.err, learned.sql(RUNS)) == (2, True, [{"n": 900}])

    with closing(sqlite3.connect(embedded_home / "log.sqlite")) as log, log:
        log.execute("UPDATE segments SET logged_at_ms = logged_at_ms + 1")
    result = learned.call("backup", good)
    assert (result.code, "checksum" in result.err, good.read_bytes() == whole) == (2, True, True)
    assert "inside the store" in learned.call("backup", embedded_home / "log.sqlite").err


@pytest.mark.parametrize("command", [("restore",), ("ingest", "--operator")])
def test_a_cut_export_stores_nothing(strop, lines, tmp_path, command):
    (packed := tmp_path / "cut.gz").write_bytes(gzip.compress(strop.write(lines).read_bytes())[:-500])
    for path, words in ((strop.write(lines[:600]), "cut short"), (packed, "cut off or damaged")):
        result = strop.call(*command, path)
        assert (result.code, words in result.err + result.out) == (2, True)
    assert strop.sql(RUNS) == [{"n": 0}]


def test_a_restore_that_gives_other_decisions_fails(strop, lines):
    strop.ingest(traffic.runs(5, ["agent-0"], seed=9))
    result = strop.call("restore", strop.write(lines))
    assert (result.code, "do not give its decisions" in result.err) == (2, True)


def test_an_export_of_one_agent_verifies(learned):
    lines = [json.loads(line) for line in learned.output("export", "--agent", "agent-1").splitlines()]
    assert {line.get("agent") for line in lines} == {None, "agent-1"}
    learned.output("replay", "--verify", learned.write(lines))
