"""A store that one release began and a release with other rules carries on."""

import json
import shutil

import pytest

from strop_processors import versions
from strop_processors.agent import Agent
from strop_streams.embedded import log as embedded_log
from strop_streams.partition import Partition
from strop_streams.store import open_store
from tests.support import next_release, traffic
from tests.support.folding import Folding

AGENTS = ["automatic", "manual"]
START = next(event for event in traffic.steering(["manual"]) if event["type"] == "experiment_started")
RUNS = list(traffic.runs(1_600, AGENTS))
BEFORE = [
    *traffic.steering(["automatic"]),
    START,
    *RUNS[:500],
    # The old rules accept the first and refuse the second. The new ones have no winner yet, and would do the opposite.
    {"type": "proposal_approved", "agent": "manual", "experiment": "e", "strategy": "new"},
    {"type": "experiment_stopped", "agent": "automatic", "experiment": "e"},
    *RUNS[500:600],
    *({"type": "policy_set", "agent": agent, "min_sample": 50} for agent in AGENTS),
]
AFTER = [
    *(
        START | {"agent": agent, "experiment": "e2", "baseline": "new", "strategies": ["new", "newer"]}
        for agent in AGENTS
    ),
    *RUNS[600:],
]


def ingest_before(strop):
    assert strop.call("ingest", "--operator", strop.write(BEFORE)).code == 1


def decisions(strop):
    return strop.sql("SELECT * EXCEPT (time, logged_at) FROM decisions ORDER BY agent, seq")


def exported(strop):
    return [json.loads(line) for line in strop.output("export").splitlines()]


@pytest.fixture
def upgraded(strop, monkeypatch):
    ingest_before(strop)
    strop.old = decisions(strop)
    next_release.install(monkeypatch.setattr)
    return strop


def test_the_new_rules_would_have_decided_otherwise(monkeypatch):
    old = Folding(BEFORE)
    next_release.install(monkeypatch.setattr)
    new = Folding(BEFORE)
    assert (len(old.decided("strategy_applied")), len(new.decided("strategy_applied"))) == (2, 0)
    assert len(old.rejected) == len(new.rejected) == 1
    assert old.rejected != new.rejected


def test_what_was_decided_stands_and_the_seq_goes_on(upgraded):
    assert upgraded.json("replay", "--verify")["not_made_yet"] == 2
    now = decisions(upgraded)
    assert [row for row in now if row["kind"] != "rules_changed"] == upgraded.old
    changes = [row for row in now if row["kind"] == "rules_changed"]
    assert [row["seq"] - 1 for row in changes] == [sum(it["agent"] == name for it in upgraded.old) for name in AGENTS]
    for change in changes:
        assert json.loads(change["evidence"])["standing"]["strategies"]["default"]["strategy"] == "new"
    assert upgraded.sql("SELECT agent FROM rejected_events") == [{"agent": "automatic"}]

    applied = next(row for row in now if row["kind"] == "strategy_applied")
    upgraded.ingest([{"type": "rollback_requested", "agent": "automatic", "decision_id": applied["decision_id"]}])
    assert upgraded.json("replay", "--agent", "automatic")[0]["standing"]["strategies"]["default"]["strategy"] == "old"
    report = upgraded.json("replay", "--verify")
    assert (report["under_older_rules"], report["decisions"]) == (len(upgraded.old), len(decisions(upgraded)))


def test_the_state_at_an_old_decision_is_what_it_was(upgraded):
    applied = next(row for row in upgraded.old if row["kind"] == "strategy_applied")
    (state,) = upgraded.json("replay", "--until", applied["decision_id"])
    assert state["standing"]["strategies"]["default"]["strategy"] == "new"


def test_an_upgrade_reads_no_event_that_its_snapshot_covers(strop, monkeypatch):
    strop.ingest([*traffic.steering(["automatic"]), *RUNS[:300], {"agent": "undecided", "success": True}])
    next_release.install(monkeypatch.setattr)
    with monkeypatch.context() as patch:
        patch.setattr(Agent, "learn", None)
        changes = strop.sql("SELECT agent FROM decisions WHERE kind = 'rules_changed' ORDER BY agent")
    assert [row["agent"] for row in changes] == [*AGENTS, "undecided"]
    strop.ingest(RUNS[300:600])
    assert strop.json("replay", "--verify")["decisions"] == len(decisions(strop))


def test_decisions_made_after_the_last_snapshot_stand(strop, monkeypatch):
    strop.ingest([*traffic.steering(["automatic"]), *RUNS[:20]])
    with monkeypatch.context() as killed:
        killed.setattr(Partition, "snapshot", lambda _: iter(()))
        strop.ingest(RUNS[20:600])
        before = decisions(strop)
    assert "strategy_applied" in [row["kind"] for row in before]
    next_release.install(monkeypatch.setattr)
    assert [row for row in decisions(strop) if row["kind"] != "rules_changed"] == before
    strop.output("replay", "--verify")


def test_a_refold_may_stop_and_resume_anywhere(strop, monkeypatch, embedded_home, tmp_path):
    for start in range(0, len(BEFORE), 210):
        strop.call("ingest", "--operator", strop.write(BEFORE[start : start + 210]))
    shutil.copytree(embedded_home, tmp_path / "copy", symlinks=True)
    next_release.install(monkeypatch.setattr)
    monkeypatch.setattr(versions, "SNAPSHOT_VERSION", versions.SNAPSHOT_VERSION + 1)
    expected = strop.contents()

    monkeypatch.setenv("STROP_HOME", str(tmp_path / "copy"))
    monkeypatch.setattr(embedded_log, "_BATCH_EVENTS", 1)
    for _ in range(2):
        with open_store() as store:
            assert store.fold_next(wait=True)
    assert strop.contents() == expected


def test_history_survives_a_rebuild_a_move_and_a_second_change(upgraded, monkeypatch, tmp_path):
    upgraded.ingest(AFTER)
    second = decisions(upgraded)
    next_release.install(monkeypatch.setattr)
    contents = upgraded.contents()
    third = f"version {versions.RULES_VERSION - 1} to {versions.RULES_VERSION}"
    assert sum(third in row["summary"] for row in contents["decisions"]) == 2
    assert [row for row in decisions(upgraded) if third not in row["summary"]] == second
    lines = exported(upgraded)

    upgraded.output("rebuild")
    # A restarted learner's rows of history are made again under the new rules.
    rebuilt = upgraded.contents()
    assert (rebuilt | {"reports": contents["reports"]}, exported(upgraded)) == (contents, lines)

    monkeypatch.setenv("STROP_HOME", str(tmp_path / "moved"))
    for _ in range(2):
        upgraded.call("ingest", "--operator", upgraded.write(lines, "export.jsonl"))
    assert upgraded.contents() == rebuilt
    assert upgraded.json("replay", "--verify")["under_older_rules"] == len(second)

    monkeypatch.setenv("STROP_HOME", str(tmp_path / "in use"))
    upgraded.ingest([{"success": True}])
    refusal = upgraded.call("ingest", "--operator", upgraded.write(lines, "export.jsonl"))
    assert (refusal.code, "only a store with no events" in refusal.err) == (2, True)


def test_an_export_keeps_its_older_decisions_through_a_pipe(upgraded, monkeypatch, tmp_path):
    export = upgraded.write(exported(upgraded), "export.jsonl")
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "moved"))
    with export.open() as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        upgraded.output("ingest", "--operator")
    now = decisions(upgraded)
    assert all(row in now for row in upgraded.old)


def test_edits_from_before_the_change_are_still_found(upgraded):
    upgraded.ingest(AFTER[:50])
    original = exported(upgraded)

    def finding(line_type, skip, edit, **fields):
        lines = json.loads(json.dumps(original))
        wanted = {"type": line_type, **fields}.items()
        edit(lines, [index for index, line in enumerate(lines) if wanted <= line.items()][skip])
        result = upgraded.call("replay", "--verify", upgraded.write(lines))
        assert result.code == 1
        return result.out

    assert "an event was changed" in finding("run", 40, lambda lines, at: lines[at].update(tokens=1))
    assert "older rules" in finding("decision", 4, lambda lines, at: lines[at].update(summary="Nothing"))
    assert "is missing" in finding("decision", 0, lambda lines, at: lines.pop(at), kind="pattern_detected")
    assert "damaged" in finding(
        "decision", 0, lambda lines, at: lines[at]["evidence"].pop("plan"), kind="experiment_started"
    )


def test_the_older_release_refuses_the_store(upgraded, monkeypatch):
    decisions(upgraded)
    monkeypatch.setattr(versions, "RULES_VERSION", versions.RULES_VERSION - 1)
    for command in (["ingest", upgraded.write([{"success": True}])], ["rebuild"]):
        result = upgraded.call(*command)
        assert (result.code, "upgrade" in result.err) == (2, True)


def test_rules_that_changed_unannounced_contradict_nothing_on_record(strop, monkeypatch, caplog):
    ingest_before(strop)
    before = decisions(strop)
    next_release.install(monkeypatch.setattr, raise_version=False)
    assert strop.call("replay", "--verify").code == 1
    strop.output("rebuild")
    assert "does not follow from the log" in caplog.text
    assert all(row in before for row in decisions(strop))
