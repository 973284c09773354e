import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from strop_processors import id_index
from strop_schemas.json_codec import parse_fields
from strop_streams.deletion.retention import prune
from strop_streams.store import open_store
from tests.support import traffic

EVENTS = traffic.fleet(900, agents=2)
OLD, KEPT, LATER = EVENTS[:104], EVENTS[104:404], EVENTS[404:]


@pytest.fixture
def pruned(strop):
    """Its first hundred runs are gone, in the middle of both agents' experiments."""
    strop.ingest([*OLD, {"type": "run_scored", "agent": OLD[-1]["agent"], "run_id": OLD[-1]["run_id"], "score": 1}])
    time.sleep(0.002)
    horizon = datetime.now(UTC)
    strop.ingest(KEPT)
    with open_store() as store:
        assert prune(store, horizon).runs == 100
    return strop


def export_of(strop):
    return [json.loads(line) for line in strop.output("export").splitlines()]


def test_later_decisions_are_those_of_a_store_that_keeps_everything(pruned, monkeypatch, tmp_path):
    assert pruned.sql("SELECT count() AS n FROM runs") == [{"n": 300}]
    assert {it["run_id"] for it in export_of(pruned) if it["type"] == "run"} == {it["run_id"] for it in KEPT}
    assert "retention has removed the runs logged before" in pruned.call("mark", OLD[4]["run_id"], "false-fail").err
    pruned.ingest(OLD[4:] + LATER)
    found = pruned.contents()
    verdict = pruned.json("replay", "--verify")
    assert 0 < verdict["sealed"] < verdict["decisions"] == len(found["decisions"])
    pruned.output("rebuild")
    assert pruned.contents() == found

    monkeypatch.setenv("STROP_HOME", str(tmp_path / "whole"))
    score = {"type": "run_scored", "agent": OLD[-1]["agent"], "run_id": OLD[-1]["run_id"], "score": 1}
    pruned.ingest([*OLD, score, *KEPT, *LATER])
    whole = pruned.contents()
    assert found == whole | {"runs": [it for it in whole["runs"] if int(it["run_id"][3:]) >= 100]}


def test_what_was_removed_is_not_new_when_it_is_sent_again(strop):
    score = {"type": "run_scored", "agent": OLD[-1]["agent"], "run_id": OLD[-1]["run_id"], "score": 1}
    old = strop.write([*OLD, score, {"type": "tick", "agent": score["agent"], "timestamp": "2026-03-02"}])
    strop.output("ingest", "--operator", old)
    strop.output("prune", "--days", 0)
    export = strop.output("export")
    again = strop.json("ingest", "--operator", old)
    assert (again["new"], again["duplicates"], strop.output("export")) == (0, len(OLD) + 2, export)
    mixed = strop.json("ingest", strop.write([*OLD[4:], *KEPT, OLD[4] | {"agent": "newcomer"}]))
    assert (mixed["new"], mixed["duplicates"]) == (len(KEPT) + 1, 100)


def test_a_store_that_stays_open_knows_what_others_logged_and_pruned(strop):
    with open_store() as store:
        for events in (OLD[4:], KEPT):
            strop.ingest(events)
            prune(store, datetime.now(UTC))
            assert list(store.append_new(list(map(parse_fields, events)))) == []


def test_a_store_with_no_event_left_can_be_rebuilt_exported_and_restored(pruned, monkeypatch, tmp_path):
    assert pruned.json("prune", "--days", 0)["runs"] == 300
    expected = pruned.contents()
    assert (expected["runs"], len(expected["decisions"]) > 4) == ([], True)
    pruned.output("rebuild")
    assert pruned.contents() == expected
    (export := tmp_path / "export.jsonl").write_text(pruned.output("export"))
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "moved"))
    pruned.output("restore", export)
    assert pruned.contents() == expected
    pruned.ingest(LATER)
    assert pruned.json("replay", "--verify")["events"] == len(LATER)


def test_a_changed_event_decision_or_checkpoint_is_still_found(pruned):
    text = pruned.output("export").splitlines()

    def finding(marker, old, new):
        at = next(at for at, line in enumerate(text) if marker in line and old in line)
        (path := pruned.folder / "edited.jsonl").write_text(
            "\n".join([*text[:at], text[at].replace(old, new, 1), *text[at + 1 :]])
        )
        result = pruned.call("replay", "--verify", "--json", path)
        return result.code, json.loads(result.out)["findings"][0]["about"]

    assert finding('"type":"run"', '"success":true', '"success":false') == (1, "event")
    assert finding('"seq":1,', '"summary":"', '"summary":"Not: ') == (1, "decision")
    assert finding('"sealed":"checkpoint"', '"place":', '"place":1') == (1, "checkpoint")
    assert finding('"sealed":"state"', "AA", "AB") == (1, "checkpoint")
    assert finding('"sealed":"report_rows"', '"place":', '"place":1') == (1, "checkpoint")


def test_a_moment_before_a_checkpoint_is_refused_and_a_policy_is_tried_after_it(pruned):
    result = pruned.call("replay", "--until", "2026-03-01T00:00:05Z")
    assert (result.code, "before the checkpoint" in result.err) == (2, True)
    (policy := pruned.folder / "policy.toml").write_text("auto_apply = false")
    effects = pruned.json("replay", "--policy", policy)
    dropped = {it["recorded"]["kind"] for own in effects for it in own["differences"] if it["change"] == "dropped"}
    assert (all(it["sealed_events"] for it in effects), "strategy_applied" in dropped) == (True, True)


@pytest.mark.parametrize("table", ["sealed", "segments"])
def test_history_that_went_any_other_way_is_refused(pruned, embedded_home, table):
    pruned.ingest(LATER[:1])
    with closing(sqlite3.connect(embedded_home / "log.sqlite")) as log, log:
        log.execute(f"DELETE FROM {table}" + " WHERE end = (SELECT min(end) FROM segments)" * (table == "segments"))
    result = pruned.call("rebuild")
    assert (result.code, "are missing" in result.err, pruned.call("replay", "--verify").code) == (2, True, 1)


def test_old_ids_are_stored_once_and_still_drop_a_repeat(strop, monkeypatch):
    for name, size in {"FRESH_IDS": 8, "BLOCK_IDS": 32}.items():
        monkeypatch.setattr(id_index, name, size)
    blocks = "SELECT count() AS n FROM snapshot_rows WHERE startsWith(agent, 'run_ids:')"
    strop.ingest(OLD + KEPT)
    with open_store() as store:
        assert store.query(blocks) != [{"n": 0}]
        prune(store, datetime.now(UTC))
        assert store.query(blocks) == [{"n": 0}]
    monkeypatch.setattr("strop_streams.pipeline.Pipeline._start_over", None)
    strop.ingest(EVENTS[4:])
    assert strop.sql("SELECT count() AS n FROM runs") == [{"n": len(LATER)}]


def test_a_test_whose_runs_are_gone_has_no_rate_and_an_ended_row_leaves_nothing(strop):
    builds = [{"task": "t", "success": it % 3 > 0, "error": "No", "context": {"build": str(it)}} for it in range(30)]
    strop.ingest(builds)
    strop.output("quarantine", "release", "t")
    with open_store() as store:
        tombstones = "SELECT count() AS n FROM report_rows WHERE body = ''"
        assert store.query(tombstones) != [{"n": 0}]
        prune(store, datetime.now(UTC))
        assert store.query(tombstones) == [{"n": 0}] and not store.query("SELECT * FROM quarantines")
        shown = store.query("SELECT verdict, severity, failure_rate, last_seen FROM flaky_tasks")
    assert shown == [{"verdict": "flaky", "severity": "unknown", "failure_rate": None, "last_seen": None}]
    assert "retention has removed all runs" in strop.call("flaky").err
