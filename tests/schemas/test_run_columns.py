"""Runs come back from their columns just as they went in, or the columns say that they would not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop_schemas.json_codec import encode_lines, parse_fields
from strop_schemas.run import Run
from strop_schemas.run_columns import RunColumns
from tests.support.run_fields import run_fields

PASS = {"agent": "a", "success": True}


def read_back(columns, order, part=slice(None)):
    return columns.reader(np.array(order))(part)


@settings(max_examples=100)
@given(st.lists(run_fields.map(parse_fields), min_size=1, max_size=5), st.data())
def test_any_rows_in_any_order_give_their_runs(runs, data):
    columns = RunColumns.joined([RunColumns.of(runs[:2]), RunColumns.of(runs[2:])])
    order = data.draw(st.lists(st.sampled_from(range(len(runs))), min_size=1))
    part = data.draw(st.slices(len(order)).map(lambda it: slice(*sorted(it.indices(len(order))[:2]))))
    assert columns.are_whole
    assert list(columns.agents()) == [run.agent for run in runs]
    # As bytes, which show the order of keys and the sign of a zero too.
    assert encode_lines(read_back(columns, order, part)) == encode_lines([runs[at] for at in order[part]])


def test_maps_that_look_alike_stay_apart():
    contexts = [{"a": "bc"}, {"ab": "c"}, {"a": "b", "c": "d"}, {"c": "d", "a": "b"}, {"a": "b\0c\0d"}, None]
    weights = [{"a": 0.1}, {"a": 0.1 + 2**-56}, {"a": 0.0}, {"a": -0.0}, None, {"a": 0.1}]
    runs = [Run("a", True, context=one, weights=other) for one, other in zip(contexts, weights, strict=True)] * 100
    assert encode_lines(read_back(RunColumns.of(runs), range(len(runs)))) == encode_lines(runs)


@pytest.mark.parametrize(
    "fields",
    [
        PASS | {"timestamp": "2026-05-01T10:00:00+02:00"},
        {"type": "run_scored", "agent": "a", "run_id": "r", "score": 1},
    ],
)
def test_a_zone_or_another_event_keeps_its_row_and_is_not_read_back(fields):
    columns = RunColumns.of([*[parse_fields(PASS)] * 600, parse_fields(fields)])
    assert (len(columns.rows), columns.are_whole) == (601, False)
