"""A score's compact form says just what its event does."""

import json
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from strop_schemas.canonical import Canonical, canonical_event
from strop_schemas.events.corrections import RunScored
from strop_schemas.json_codec import decode_lines, encode_lines, parse_clean_events, parse_fields
from strop_schemas.score import Score

WORDS = st.text('aé "\\', min_size=1, max_size=5)
TIMES = st.datetimes(datetime(2000, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC)).map(datetime.isoformat)
FIELDS = st.fixed_dictionaries(
    {"type": st.just("run_scored"), "agent": WORDS, "run_id": WORDS, "score": st.floats(0, 1) | st.integers(0, 1)},
    optional={"name": WORDS, "by": WORDS, "event_id": WORDS, "timestamp": TIMES},
)


def test_the_fields_are_in_step():
    assert {"type", *Score.__struct_fields__} == RunScored.model_fields.keys()


@given(FIELDS)
def test_both_forms_hash_and_log_alike(fields):
    event, (score,) = parse_fields(fields), parse_clean_events([json.dumps(fields).encode()])
    assert [score] == [event.to_score()] == decode_lines(encode_lines([event]), for_fold=True)
    assert decode_lines(encode_lines([score])) == [event]
    assert Canonical.of([score]).data == canonical_event(event)


def test_what_needs_converting_is_left_to_the_model():
    score = {"type": "run_scored", "agent": "a", "run_id": "r", "score": 1}
    untidy = [{"note": "password=hunter2"}, {"timestamp": "2026-01-01T10:00:00+02:00"}, {"score": 2}, {"run_id": 7}]
    assert parse_clean_events([json.dumps(score | it).encode() for it in untidy]) == [None] * len(untidy)
