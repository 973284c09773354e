"""However a batch is cut up for the fold, each agent's events come whole and in order."""

from hypothesis import given
from hypothesis import strategies as st

from strop_schemas.event_table import EventTable
from strop_schemas.json_codec import encode_event, encode_lines, parse_fields
from strop_schemas.run import Run
from strop_streams.encoded_events import EncodedEvents, Segment, chained, encoded
from strop_streams.log import Batch
from strop_streams.shares import CROWD, next_batch, only_agents, table_of

NAMES = st.sampled_from(["a", 'b","agent":"a', "c\\", "naïve\u2028"])
RUNS = st.fixed_dictionaries({"agent": NAMES, "success": st.booleans(), "error": st.just("two\nlines\r")})
SCORES = st.fixed_dictionaries(
    {"type": st.just("run_scored"), "agent": NAMES, "run_id": st.just("r"), "score": st.just(1)}
)


def segments_of(fields):
    return st.lists(st.lists(fields.map(parse_fields), min_size=1), min_size=1, max_size=3)


@given(segments_of(RUNS) | segments_of(RUNS | SCORES))
def test_encoded_events_are_shared_out_as_decoded_ones_are(segments):
    events = [event for segment in segments for event in segment]
    stored = EncodedEvents([Segment.read(encode_lines(segment)) for segment in segments])
    packed = [EncodedEvents([Segment.of(segment, EventTable.of(segment))]) for segment in segments]
    batches = events, stored, chained(list(map(encoded, segments))), chained([encoded(segments[0]), *packed[1:]])
    for batch in batches:
        assert (len(batch), list(batch), list(batch[1:])) == (len(events), events, events[1:])
        shared = {
            name: [(at, encode_event(own.event(row))) for row, at in enumerate(own.indexes)]
            for name, own in table_of(batch).by_agent().items()
        }
        assert shared == {
            name: [(index, encode_event(event)) for index, event in enumerate(events) if event.agent == name]
            for name in {event.agent for event in events}
        }


def batch_of(events):
    return Batch(0, events, range(len(events)), range(len(events)), len(events))


@given(segments_of(RUNS | SCORES), st.sets(NAMES))
def test_some_agents_events_keep_their_order_and_offsets(segments, names):
    events = [event for segment in segments for event in segment]
    wanted = [(at, event) for at, event in enumerate(events) if event.agent in names]
    for stored in (events, chained(list(map(encoded, segments)))):
        kept = only_agents(batch_of(stored), names.__contains__)
        assert list(zip(kept.offsets, kept.events, strict=True)) == wanted


def test_only_a_crowd_of_agents_has_its_batches_joined():
    for store in (list, encoded):
        for agents, expected in ((CROWD, 1_000), (CROWD + 1, 3_000)):
            batch = batch_of(store([Run(f"agent-{number % agents}", True) for number in range(1_000)]))
            assert len(next_batch(iter([batch] * 3), has_crowd=False, memory=2**30).events) == expected
            assert len(next_batch(iter([batch] * 3), has_crowd=False, memory=1_000).events) == 1_000
    assert next_batch(iter([]), has_crowd=True, memory=2**30) is None
