"""However a batch is cut up for the fold, each agent's events come whole and in order."""

from hypothesis import given
from hypothesis import strategies as st

from strop_schemas.json_codec import encode_event, encode_lines, parse_fields
from strop_schemas.run_columns import RunColumns
from strop_streams.clickhouse.run_rows import columns_of
from strop_streams.encoded_events import EncodedEvents, Segment, chained, encoded
from strop_streams.shares import shares_of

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
    packed = [EncodedEvents([Segment.of(segment, RunColumns.of(segment))]) for segment in segments]
    batches = events, stored, chained(list(map(encoded, segments))), chained([encoded(segments[0]), *packed[1:]])
    for batch, columns in [*((it, None) for it in batches), *((it, columns_of(it)) for it in batches)]:
        assert (len(batch), list(batch), list(batch[1:])) == (len(events), events, events[1:])
        by_agent = shares_of(batch, columns)
        shared = {
            name: [(at, encode_event(it)) for piece in share.pieces() for at, it in zip(*piece, strict=True)]
            for name, share in by_agent.items()
        }
        assert shared == {
            name: [(index, encode_event(event)) for index, event in enumerate(events) if event.agent == name]
            for name in {event.agent for event in events}
        }
