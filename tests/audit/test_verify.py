import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import cramjam
import pytest

from strop_streams.store import open_store
from tests.support import traffic

AGENT = "agent-1"


def index_of(lines, line_type, skip=0, **fields):
    wanted = {"type": line_type, "agent": AGENT, **fields}.items()
    return [index for index, line in enumerate(lines) if wanted <= line.items()][skip]


def verdict(strop, lines=None, *arguments):
    file = [] if lines is None else [strop.write(lines, "export.jsonl")]
    result = strop.call("replay", "--verify", "--json", *file, *arguments)
    report = json.loads(result.out)
    assert result.code == (0 if report["verified"] else 1)
    return report


def first_finding(strop, lines=None):
    return verdict(strop, lines)["findings"][0]


def event_number(where):
    return int(where.removeprefix("event "))


def in_log(home, sql, *values):
    with closing(sqlite3.connect(home / "log.sqlite")) as log, log:
        return log.execute(sql, values).fetchall()


def edit_log(home, edit):
    ((packed,),) = in_log(home, "SELECT lines FROM segments")
    events = [json.loads(line) for line in bytes(cramjam.zstd.decompress(packed)).splitlines()]
    edit(events)
    text = "".join(json.dumps(event) + "\n" for event in events)
    in_log(home, "UPDATE segments SET lines = ?", bytes(cramjam.zstd.compress(text.encode())))
    in_log(home, "DELETE FROM checksums")


def test_an_export_verifies_with_no_store_however_json_tools_spell_it(strop, lines, embedded_home, tmp_path):
    decisions = [line for line in lines if line["type"] == "decision"]
    moved = [line for line in lines if line["type"] != "decision"] + decisions[::-1]
    path = tmp_path / "export.jsonl.gz"
    path.write_bytes(gzip.compress("".join(json.dumps(line, sort_keys=True) + "\r\n" for line in moved).encode()))
    report = strop.json("replay", "--verify", path)
    assert (report["events"], report["decisions"], report["findings"]) == (904, len(decisions), [])
    assert not embedded_home.exists()


EVENT_EDITS = {
    "outcome": lambda lines, at: lines[at].update(success=not lines[at]["success"]),
    "a field that no learner reads": lambda lines, at: lines[at].update(tokens=7),
    "removed": lambda lines, at: lines.pop(at),
    "added": lambda lines, at: lines.insert(at, lines[at] | {"run_id": "extra"}),
    "moved": lambda lines, at: lines.insert(at, lines.pop(index_of(lines, "run", 61))),
}


@pytest.mark.parametrize("edit", EVENT_EDITS)
def test_an_edited_event_is_bracketed_by_the_nearest_decisions(strop, lines, edit):
    places = [line["place"] for line in lines if line["type"] == "decision" and line["agent"] == AGENT]
    at = index_of(lines, "run", 60)
    EVENT_EDITS[edit](lines, at)
    finding = first_finding(strop, lines)
    assert (finding["about"], finding["agent"]) == ("event", AGENT)
    assert event_number(finding["first"]) <= 63 <= event_number(finding["last"])
    assert finding["seq"] == 1 + sum(place < 63 for place in places)


def test_an_edited_operator_event_is_named_exactly(strop, lines):
    at = index_of(lines, "policy_set")
    lines[at]["by"] = "someone else"
    finding = first_finding(strop, lines)
    assert (finding["first"], finding["last"]) == ("event 1",) * 2


def test_each_agent_in_doubt_is_named(strop, lines):
    lines[index_of(lines, "run", 5, agent="agent-0")]["tokens"] = 1
    lines[index_of(lines, "run", 5)]["tokens"] = 1
    assert {finding["agent"] for finding in verdict(strop, lines)["findings"]} == {AGENT, "agent-0"}


DECISION_EDITS = {
    "strategy is 'old', and the log gives 'new'": lambda lines, at: lines[at].update(strategy="old"),
    "confidence is 0.5": lambda lines, at: lines[at].update(confidence=0.5),
    "evidence.policy.auto_apply is 1": lambda lines, at: lines[at]["evidence"]["policy"].update(auto_apply=1),
    "evidence.rules_version is 0": lambda lines, at: lines[at]["evidence"].update(rules_version=0),
    "claims rules version 9": lambda lines, at: lines[at]["evidence"].update(rules_version=9),
    "place is 3": lambda lines, at: lines[at].update(place=3),
    "is missing: the log leads to strategy_applied": lambda lines, at: lines.pop(at),
    "twice with different content": lambda lines, at: lines.append(lines[at] | {"strategy": "old"}),
}


@pytest.mark.parametrize("words", DECISION_EDITS)
def test_an_edited_decision_is_named(strop, lines, words):
    at = index_of(lines, "decision", kind="strategy_applied")
    seq = lines[at]["seq"]
    DECISION_EDITS[words](lines, at)
    finding = first_finding(strop, lines)
    assert (finding["about"], finding["agent"], finding["seq"]) == ("decision", AGENT, seq)
    assert words in finding["text"]


@pytest.mark.parametrize("agent", [AGENT, "nobody"])
def test_a_forged_decision_is_found_though_its_hash_is_right(strop, lines, agent):
    last = lines[index_of(lines, "decision", -1)]
    seq = last["seq"] + 1 if agent == AGENT else 1
    lines.insert(1, last | {"agent": agent, "seq": seq, "kind": "strategy_applied", "decision_id": "f" * 20})
    finding = first_finding(strop, lines)
    assert (finding["decision_id"], "forged" in finding["text"]) == ("f" * 20, True)


def test_the_last_decision_cannot_be_dropped_even_with_the_count_mended(strop, lines):
    dropped = lines.pop(index_of(lines, "decision", -1))
    lines[-1]["decisions"] -= 1
    assert first_finding(strop, lines)["decision_id"] == dropped["decision_id"]


def test_a_repeat_and_rounding_in_the_last_digits_are_no_findings(strop, lines):
    applied = lines[index_of(lines, "decision", kind="strategy_applied")]
    lines.insert(1, applied | {"confidence": applied["confidence"] - 1e-12})
    lines[-1]["decisions"] += 1
    assert verdict(strop, lines)["verified"]


@pytest.mark.parametrize(
    "text",
    [b'{"type": "run", "agent"', b"\xff\xfe", b"[1]", b'{"type": "decision", "seq": "x"}', b"[" * 5_000,
     b'{"agent": "a", "success": true, "unknown": 1}'],
    ids=range(6),
)  # fmt: skip
def test_a_damaged_line_is_a_finding(strop, lines, text):
    path = strop.write(lines)
    raw = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([*raw[:300], text, *raw[300:]]))
    result = strop.call("replay", "--verify", path)
    assert (result.code, result.out[:33]) == (1, "NOT VERIFIED: line 301 is damaged")


def test_an_export_that_was_cut_short_or_beheaded_is_a_finding(strop, lines, tmp_path):
    assert "cut short" in verdict(strop, lines[:-1])["findings"][-1]["text"]
    assert "header is missing" in first_finding(strop, lines[1:])["text"]
    path = tmp_path / "cut.jsonl.gz"
    path.write_bytes(gzip.compress(strop.write(lines).read_bytes())[:-500])
    result = strop.call("replay", "--verify", path)
    assert (result.code, "cut off or damaged" in result.out) == (1, True)


@pytest.mark.parametrize(("line_type", "skip"), [("decision", 2), ("run", 0), ("experiment_started", 0)])
def test_no_field_can_take_another_value_unnoticed(strop, lines, line_type, skip):
    """An agent with its first few decisions, so that each try is quick."""
    place = lines[index_of(lines, "decision", 3)]["place"]
    own = [line for line in lines if line.get("agent") == AGENT]
    decisions = [line for line in own if line["type"] == "decision" and line["place"] <= place]
    events = [line for line in own if line["type"] != "decision"][:place]
    lines = [lines[0], *decisions, *events, {"type": "export", "events": place, "decisions": len(decisions)}]
    assert verdict(strop, lines)["verified"]
    at = index_of(lines, line_type, skip)
    for name in lines[at].keys() - {"event_id"}:
        for value in (-1, 10**30, "9999-12-31T23:59:59Z", {"x": [None]}):
            edited = [*lines[:at], lines[at] | {name: value}, *lines[at + 1 :]]
            assert not verdict(strop, edited)["verified"], (name, value)


def test_an_unknown_agent_is_not_verified(strop, lines):
    result = strop.call("replay", "--verify", "--agent", "nobody", strop.write(lines))
    assert (result.code, "no agent is named" in result.err) == (2, True)


def test_other_files_are_refused(strop, lines):
    for content, words in (
        ([{"agent": "a", "success": True}], "not an export"),
        ([lines[0] | {"version": 99}], "upgrade"),
    ):
        result = strop.call("replay", "--verify", strop.write(content))
        assert (result.code, words in result.err) == (2, True)


def test_decisions_that_are_not_made_yet_are_not_missing(learned, embedded_home):
    from strop_schemas.json_codec import parse_fields
    from strop_streams.embedded.log import SqliteLog

    with closing(SqliteLog(embedded_home)) as log:
        log.append([parse_fields(event) for event in traffic.steering(["newcomer"])])
    assert verdict(learned)["not_made_yet"] == 2
    exported = [json.loads(line) for line in learned.output("export").splitlines()]
    assert verdict(learned, exported)["not_made_yet"] == 2
    # Verifying learned nothing.
    assert in_log(embedded_home, "SELECT learned FROM progress") == [(904,)]

    in_log(embedded_home, "DELETE FROM decisions WHERE position = (SELECT max(position) FROM decisions)")
    assert "is missing" in first_finding(learned)["text"]


@pytest.mark.parametrize("column", ["lines", "keys"])
def test_a_flipped_bit_in_the_log_is_a_finding_and_stops_an_export(learned, embedded_home, column):
    ((value,),) = in_log(embedded_home, f"SELECT {column} FROM segments")
    in_log(embedded_home, f"UPDATE segments SET {column} = ?", value[:-9] + bytes([value[-9] ^ 1]) + value[-8:])
    assert "offsets 0 to 903" in first_finding(learned)["text"]
    assert learned.call("export").code == 2


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("run_rows WHERE place = 70", "lack event 70"),
        ("run_rows WHERE place > 400", "lack event 401"),
        ("decision_rows WHERE seq = 2", "lack decision 2"),
    ],
)
def test_rows_that_the_tables_have_lost_are_a_finding(learned, rows, words):
    with open_store() as store, store.database() as database:
        database.execute(f"DELETE FROM {rows}")
    finding = first_finding(learned)
    assert (finding["about"], words in finding["text"]) == ("tables", True)


def test_a_flipped_bit_in_the_tables_is_a_finding(learned, embedded_home):
    path = max((embedded_home / "clickhouse" / "data" / "strop" / "run_rows").glob("*/data.bin"))
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert first_finding(learned)["about"] == "tables"


def test_a_store_with_events_taken_out_is_a_finding(learned, embedded_home):
    edit_log(embedded_home, lambda events: events.pop(300))
    assert "events are missing" in first_finding(learned)["text"]


@pytest.mark.parametrize("field", ["agent", "success"])
def test_a_line_that_is_no_event_is_a_finding(learned, embedded_home, field):
    edit_log(embedded_home, lambda events: events[300].update({field: []}))
    finding = first_finding(learned)
    assert finding["about"] == "record" and field in finding["text"]


def test_a_row_that_is_no_decision_is_a_finding(learned, embedded_home):
    in_log(embedded_home, "INSERT INTO decisions (decision_id, body) VALUES ('x', 'junk')")
    report = verdict(learned)
    assert ["not a decision" in finding["text"] for finding in report["findings"]] == [True]
    assert report["decisions"] > 0


def test_an_edit_after_the_moment_does_not_count(strop, lines):
    applied = lines[index_of(lines, "decision", kind="strategy_applied")]
    lines[index_of(lines, "run", applied["place"])]["tokens"] = 1
    assert verdict(strop, lines, "--until", applied["decision_id"])["decisions"] >= applied["seq"]
    assert verdict(strop, lines, "--until", applied["decision_id"])["verified"]
    assert not verdict(strop, lines)["verified"]


def test_agents_that_do_not_fit_in_memory_give_the_same_answer(strop, monkeypatch):
    from strop_streams.audit import export_file, scratch

    strop.ingest(traffic.fleet(1_500, agents=120))
    path = strop.folder / "export.jsonl"
    path.write_text(strop.output("export"))
    expected = strop.json("replay", "--verify", path), strop.json("replay", path)
    saves, save = [], scratch.ScratchSnapshots.save
    monkeypatch.setattr(scratch.ScratchSnapshots, "save", lambda *given: saves.append(save(*given)))
    monkeypatch.setattr(export_file, "_BLOCK_BYTES", 100_000)
    monkeypatch.setenv("STROP_STATE_MEMORY_MB", "1")
    assert (strop.json("replay", "--verify", path), strop.json("replay", path)) == expected
    assert len(saves) > 2


def test_verifying_an_export_loads_no_clickhouse(strop, lines):
    arguments = ["replay", "--verify", str(strop.write(lines))]
    script = f"from strop.cli.main import app; import sys; app({arguments}, standalone_mode=False)"
    script += "; print({'chdb', 'clickhouse_connect'} & sys.modules.keys())"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert (out.startswith("Verified"), out.endswith("set()\n")) == (True, True)
