import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop.importers.columns import parse_mapping
from strop.importers.input_file import Unreadable
from strop_schemas import limits
from strop_schemas.errors import StropError
from tests.support.reading import Reading

CLEAN = "run_id,agent,success,duration_ms,context.tier\n1,café,true,12.5,pro\n2,café,false,,free\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("12.5", "12,5"),
        "Weekly runs\nSuccess,50%\n\n" + CLEAN,
        CLEAN.replace("\n", ",\n,,,,,\n  \n").replace(",", ", "),
        CLEAN.replace(
            "run_id,agent,success,duration_ms,context.tier", "Run ID,AGENT,Success ,Duration (ms),CONTEXT.TIER"
        ),
        CLEAN.replace("true", "Pass").replace("false", "NO"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("\n2", "\n" + CLEAN.partition("\n")[0] + "\n2"),
    ],
)
def test_ways_of_saving_a_table_give_the_same_runs(saved):
    assert Reading(saved).events == Reading(CLEAN).events
    assert Reading(CLEAN).values("duration_ms", "context") == [(12.5, {"tier": "pro"}), (None, {"tier": "free"})]


def test_map_names_the_users_columns_and_the_rest_is_reported():
    mapping = parse_mapping(["success=Status", "duration_s=took", "context.who=owner", "score="])
    table = "status,took,owner,score,notes,notes\nresolved,1.5,ann,93,x,y,\n"
    reading = Reading(table, agent="a", mapping=mapping, outcomes={"Resolved": True})
    assert reading.values("success", "duration_ms", "context", "score") == [(True, 1500, {"who": "ann"}, None)]
    assert reading.unread == ["score", "notes", "column 6"]


@pytest.mark.parametrize("pairs", [["success"], ["colour=x"], ["duration_s=a", "duration_ms=b"]])
def test_a_wrong_map_is_refused(pairs):
    with pytest.raises(StropError, match="--map"):
        parse_mapping(pairs)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("bot,status\nx,success\n", {"agent": "a"}, "--map success=COLUMN .line 1 has bot, status"),
        ("task,success\nx,yes\n", {}, "--agent"),
        (CLEAN, {"mapping": {"task": "tickte"}}, "'tickte', but line 1 has run_id"),
        (CLEAN.encode("cp1252"), {}, "line 2 is not UTF-8.*--encoding"),
        (b"PK\x03\x04....", {}, "save it as CSV"),
    ],
)
def test_a_table_that_cannot_be_read_says_what_to_do(table, options, message):
    with pytest.raises(Unreadable, match=message):
        Reading(table, **options)


def test_another_encoding_on_request():
    assert Reading(CLEAN.encode("cp1252"), encoding="cp1252").events == Reading(CLEAN).events


def test_bad_rows_keep_their_line_and_text_but_no_secret(monkeypatch):
    monkeypatch.setattr(limits, "RAW_EVENT_BYTES", 100)
    rows = ['no,"two\nlines",', "maybe,,hunter2", "no,a,b,c", f"no,{'x' * 200},", "yes,,", 'no,"open', "yes,,"]
    reading = Reading("\n".join(["success,error,password", *rows]), agent="a")
    assert [run.error for run in reading.runs] == ["two\nlines", None]
    assert [it.origin for it in reading.rejections] == ["file:4", "file:5", "file:6", "file:8"]
    for rejection, word in zip(reading.rejections, ("'maybe'", "needs quotes", "larger", "2 lines"), strict=True):
        assert word in rejection.cause
    assert reading.rejections[0].raw == "maybe,,[redacted]\n"


def test_a_table_that_grew_keeps_its_ids():
    before, after = (Reading("agent,success" + "\na,yes" * rows).values("run_id") for rows in (3, 5))
    assert after[:3] == before and len(set(after)) == 5


cells = st.text('ab,;"\t|\n é', min_size=1).map(str.strip).filter(bool)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.booleans(), cells, cells)), st.sampled_from(",;\t|"), st.integers(1, 30))
def test_what_the_csv_module_writes_reads_back_in_any_pieces(rows, separator, piece):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("success", "task", "error"), *rows])
    assert Reading(text.getvalue(), piece=piece, agent="a").values("success", "task", "error") == rows


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*(bytes([it]) for it in b',;"\r\n\0\xff 1{'), b"yes", b"success", b"[]"])).map(b"".join)
)
def test_any_bytes_are_refused_or_give_events_with_distinct_ids(noise):
    with suppress(Unreadable):
        reading = Reading(b"success,context,tokens,lessons,timestamp\n" + noise, agent="a")
        ids = [run.run_id for run in reading.runs] + [it.event_id for it in reading.rejections]
        assert all(ids) and len(set(ids)) == len(reading.events)


def test_a_rejected_row_has_its_agent_and_one_id_in_each_file_however_other_rows_change():
    def rejected(rows, name="a.csv", **options):
        return Reading("\n".join(["success,agent,sticky_key", *rows]), name, **options).rejections

    first, twin, other = rejected(["maybe,,user-7", "maybe,,user-7", "perhaps,b,"], agent="a")
    assert [it.agent for it in (first, twin, other)] == ["a", "a", "b"]
    assert first.event_id != twin.event_id and "user-7" not in first.raw
    mended = rejected(["yes,,user-7", "maybe,,user-7", "perhaps,b,"], agent="a")
    assert [it.event_id for it in mended] == [first.event_id, other.event_id]
    for (elsewhere,) in rejected(["maybe,,user-7"], "b.csv", agent="a"), rejected(["maybe,,user-7"], agent="c"):
        assert elsewhere.event_id != first.event_id
