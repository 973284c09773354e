"""Each accepted run's row holds its own position and findings, in whatever order the fold came to it."""

from datetime import UTC, datetime, timedelta

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from strop_schemas.run import Run
from strop_schemas.run_columns import run_columns
from strop_streams.clickhouse.logged_rows import LoggedRows
from strop_streams.log import Batch

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ACCEPTED = st.permutations(range(6)) | st.lists(st.integers(0, 5), min_size=1, unique=True)


@given(st.lists(ACCEPTED, min_size=1, max_size=3))
def test_only_accepted_runs_get_rows_in_the_order_of_the_log(accepted_by_batch):
    rows, expected = LoggedRows(), []
    for partition, accepted in enumerate(accepted_by_batch):
        runs = [Run("a", False, f"{partition}:{index}") for index in range(6)]
        batch, columns = Batch(partition, runs, range(100, 112, 2), range(50, 56), 112), run_columns(runs)
        ids, causes = (np.array([f"{letter}{index}" for index in accepted], object) for letter in "pc")
        at = np.array(accepted)
        rows.add(batch, at, columns, at, at, pattern_id=ids, cause=causes)
        expected += [
            {"agent": "a", "success": False, "run_id": f"{partition}:{index}"}
            | {"log_partition": partition, "log_offset": 100 + 2 * index}
            | {"logged_at": EPOCH + timedelta(milliseconds=50 + index)}
            | {"place": index, "pattern_id": f"p{index}", "cause": f"c{index}"}
            for index in sorted(accepted)
        ]
    assert rows.table().to_pylist() == expected
