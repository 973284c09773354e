import shutil
import sqlite3
import subprocess
import sys

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop.importers import ingestion
from strop_schemas.run import Run
from strop_streams.embedded.log import SqliteLog
from strop_streams.event_keys import event_keys
from strop_streams.known_events import KnownEvents
from tests.support import traffic


def test_pieces_repeats_and_an_export_all_give_the_same_store(strop, monkeypatch, tmp_path):
    events = traffic.fleet(2_000)
    strop.ingest(events)
    expected, export = strop.contents(), strop.output("export")

    monkeypatch.setenv("STROP_HOME", str(tmp_path / "pieces"))
    for end in (3, 9, 700, None, None):
        strop.ingest(events[:end])
    assert strop.contents() == expected

    monkeypatch.setenv("STROP_HOME", str(tmp_path / "exported"))
    (tmp_path / "export.jsonl").write_text(export)
    strop.output("ingest", "--operator", tmp_path / "export.jsonl")
    assert strop.contents() == expected


def test_a_query_folds_what_was_only_appended(strop, embedded_home):
    log = SqliteLog(embedded_home)
    for number in (1, 2, 2):
        log.append([Run("a", True, str(number))])
    assert strop.sql("SELECT run_id FROM runs ORDER BY place") == [{"run_id": "1"}, {"run_id": "2"}]


def test_deleted_tables_come_back_from_the_log(strop, embedded_home):
    strop.ingest(traffic.fleet(500))
    expected = strop.contents()
    shutil.rmtree(embedded_home / "clickhouse")
    assert strop.contents() == expected


def test_a_hole_in_the_log_is_refused(strop, embedded_home):
    for number in range(3):
        strop.ingest([{"run_id": str(number), "success": True}])
    with sqlite3.connect(embedded_home / "log.sqlite") as log:
        log.execute("DELETE FROM segments WHERE end = 2")
    result = strop.call("export")
    assert (result.code, "events are missing" in result.err) == (2, True)


def test_a_line_of_the_log_that_holds_two_events_is_refused(strop, embedded_home):
    strop.ingest([{"run_id": "1", "success": True}])
    with sqlite3.connect(embedded_home / "log.sqlite") as log:
        line = bytes(cramjam.zstd.decompress(log.execute("SELECT lines FROM segments").fetchone()[0]))
        log.execute("UPDATE segments SET lines = ?", (bytes(cramjam.zstd.compress(line.rstrip() + line)),))
        log.execute("DELETE FROM checksums")
    result = strop.call("rebuild")
    assert (result.code, "not one event a line" in result.err) == (2, True)


@pytest.mark.parametrize("zone", ["+00:00", "+05:30"])
def test_a_file_of_runs_alone_is_learned_as_its_log_replays(strop, monkeypatch, zone):
    """Such runs reach the fold through their columns, and a replay reads their lines."""
    monkeypatch.setattr(ingestion, "BATCH_ROWS", 1_000)
    strop.ingest(traffic.steering(["a", "b"]))
    runs = traffic.runs(4_000, ["a", "b"])
    strop.ingest([run | {"timestamp": run["timestamp"][:19] + zone} for run in runs])
    assert strop.sql("SELECT 1 FROM decisions WHERE kind = 'pattern_detected'")
    strop.output("replay", "--verify")
    learned = strop.contents()
    strop.output("rebuild")
    assert strop.contents() == learned


def test_a_refused_event_creates_no_agent(strop):
    refused = strop.write([{"type": "experiment_stopped", "agent": "typo", "experiment": "e"}])
    assert strop.call("ingest", "--operator", refused).code == 1
    assert strop.sql("SELECT agent FROM rejected_events") == [{"agent": "typo"}]
    assert strop.sql("SELECT agent FROM agents UNION ALL SELECT agent FROM policies") == []
    strop.ingest([{"agent": "typo", "success": True}])
    assert strop.sql("SELECT agent FROM agents UNION ALL SELECT agent FROM policies") == [{"agent": "typo"}] * 2


def test_the_tables_and_ingest_agree_on_an_events_key(strop):
    strop.ingest([{"agent": "ä'\\", "run_id": "r\t1", "success": True}])
    assert strop.sql("SELECT run_key FROM run_rows") == [{"run_key": event_keys([Run("ä'\\", True, "r\t1")])[0]}]


@given(st.lists(st.lists(st.integers(0, 60), max_size=20)))
def test_known_events_lets_each_id_through_once_in_order(batches):
    known, passed = KnownEvents(), []
    for batch in batches:
        runs = [Run("a", True, str(number)) for number in batch]
        new, keys = known.unknown(runs, event_keys(runs).tobytes())
        known.add(keys)
        passed += [int(run.run_id) for run in new]
    assert passed == list(dict.fromkeys(number for batch in batches for number in batch))


def test_doctor_passes_a_sound_store(strop):
    strop.ingest([{"success": True}])
    checks = {check["name"]: check["finding"] for check in strop.json("doctor")}
    assert (checks["log"], checks["lag"]) == ("SQLite, format 2, 1 records", "0 events are not learned yet")


def test_help_loads_nothing_heavy():
    heavy = {"river", "chdb", "pyarrow", "faust", "fastapi", "pydantic", "numpy"}
    script = f"import sys, atexit; atexit.register(lambda: print({heavy} & set(sys.modules))); import strop.__main__"
    output = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True).stdout
    assert "ingest" in output
    assert output.endswith("set()\n")


def test_a_long_ingest_does_without_pandas(tmp_path, embedded_home):
    (runs := tmp_path / "runs.jsonl").write_text('{"agent": "a", "success": true}\n' * 1_000)
    script = "import sys, atexit; atexit.register(lambda: print('pandas' in sys.modules)); import strop.__main__"
    done = subprocess.run([sys.executable, "-c", script, "ingest", runs], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("False\n")
