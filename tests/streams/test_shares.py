"""However a batch is cut up for the fold, each agent's events come whole and in order."""

from types import SimpleNamespace
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from strop_schemas.json_codec import encode_lines, parse_fields
from strop_schemas.run_columns import RunColumns
from strop_streams import shares
from strop_streams.clickhouse.run_rows import columns_of
from strop_streams.encoded_events import EncodedEvents, Segment, chained, encoded
from strop_streams.kafka.faust_driver import OffsetSpan
from strop_streams.kafka.folder import lots_of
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
        with patch.object(shares, "FEWEST_FROM_COLUMNS", 1):
            by_agent = shares_of(batch, columns)
        shared = {
            name: [pair for piece in share.pieces() for pair in zip(*piece, strict=True)]
            for name, share in by_agent.items()
        }
        assert shared == {
            name: [(index, event) for index, event in enumerate(events) if event.agent == name]
            for name in {event.agent for event in events}
        }


@given(st.lists(st.sets(st.integers(5, 30)), min_size=1, max_size=4), st.integers(1, 12))
def test_lots_cover_each_span_once_though_offsets_have_gaps(offsets, size):
    spans = {
        number: OffsetSpan(3, 40, [SimpleNamespace(offset=offset) for offset in sorted(own)])
        for number, own in enumerate(offsets)
    }
    lots = list(lots_of(spans, size))
    assert all(sum(len(span.records) for span in lot.values()) < 2 * size for lot in lots)
    for number, span in spans.items():
        parts = [lot[number] for lot in lots if number in lot]
        assert [part.start for part in parts] + [span.end] == [span.start] + [part.end for part in parts]
        assert [record for part in parts for record in part.records] == span.records
        assert all(part.start <= record.offset < part.end for part in parts for record in part.records)
