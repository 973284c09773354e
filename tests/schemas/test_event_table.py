"""Whichever events are chosen from a table, its columns and its bytes say what the events did."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from strop_schemas.canonical import canonical_run, key_of
from strop_schemas.event_table import OTHER, RUN, SCORE, EventTable, Selection
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run
from strop_schemas.score import Score
from tests.support.run_fields import run_fields

TEXTS = ("run_id", "task", "strategy", "source")


@settings(max_examples=60)
@given(st.lists(run_fields.map(parse_fields), min_size=1, max_size=6), st.data())
def test_columns_and_bytes_agree_with_the_runs(runs, data):
    cut = data.draw(st.integers(0, len(runs)))
    table = EventTable.joined([EventTable.of(runs[:cut]), EventTable.of(runs[cut:])])
    indexes = data.draw(st.lists(st.integers(0, len(runs) - 1), unique=True).map(sorted))
    whole = Selection(table, np.array(indexes, np.intp))
    assert bytes(whole.canonical.data) == b"".join(canonical_run(runs[it]) for it in indexes)
    for chosen, own in (whole, [runs[it] for it in indexes]), (whole[1:], [runs[it] for it in indexes[1:]]):
        assert [chosen.event(row) for row in range(len(chosen))] == own
        chosen = chosen.runs()
        assert chosen.success.tolist() == [run.success for run in own]
        for field in Run.__struct_fields__:
            assert chosen.has(field).tolist() == [getattr(run, field) is not None for run in own]
        for field in (*TEXTS, "weights", "context", "scores", "score", "tokens"):
            assert chosen.values(field) == [getattr(run, field) for run in own]
        for field in TEXTS:
            assert chosen.keys(field).tolist() == [key_of(getattr(run, field)) for run in own]
        for field in ("score", "cost_usd", "tokens"):
            np.testing.assert_array_equal(chosen.numbers(field), np.array([getattr(it, field) for it in own], float))
        for key in {"0", *(key for run in runs for key in run.context or ())}:
            assert chosen.has_key("context", key).tolist() == [key in (run.context or ()) for run in own]


def test_learners_see_neither_the_order_of_keys_nor_a_zone():
    moment = datetime(2026, 5, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    run = Run("a", True, "r", timestamp=moment, context={"b": "1", "a": "2"})
    events = Selection.of([run, Score("a", "r", 0.5, timestamp=moment)])
    assert list(events.event(0).context) == list(events.runs().values("context")[0]) == ["a", "b"]
    assert [events.event(row).timestamp.tzinfo for row in (0, 1)] == [UTC, UTC]


def test_other_events_keep_their_places_across_chunks():
    run, setting = Run("a", True, "r"), parse_fields({"type": "policy_set", "agent": "b", "auto_apply": True})
    scored = parse_fields({"type": "run_scored", "agent": "a", "run_id": "r", "score": 1})
    by_agent = EventTable.of([*[run] * 2_100, setting, scored, replace(run, agent="b")]).by_agent()
    last, other = by_agent["a"][-2:], by_agent["b"]
    assert (last.kinds.tolist(), last.event(0), last.event(1)) == ([RUN, SCORE], run, scored.to_score())
    assert last.runs().keys("run_id").tolist() == last.others().keys("run_id").tolist() == [key_of("r")]
    assert (other.kinds.tolist(), other.event(0), other.event(1).agent) == ([OTHER, RUN], setting, "b")
