import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples/client"


def run_example(name):
    done = subprocess.run([sys.executable, EXAMPLES / name], capture_output=True, text=True, timeout=400)
    # Whether it has to wait for the store depends on how busy the machine is.
    complaints = [line for line in done.stderr.splitlines() if not line.endswith("to hand over the tables")]
    assert (done.returncode, complaints) == (0, [])
    return done.stdout


def test_the_first_runs_are_flushed_at_exit(strop):
    run_example("first_runs.py")
    assert [list(row.values()) for row in strop.sql("SELECT task, success, tokens, score FROM runs ORDER BY task")] == [
        ["refund-17", True, 5_123, 0.75],
        ["refund-18", False, None, None],
        ["refund-19", False, None, None],
    ]


@pytest.mark.parametrize("where", ["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def test_an_agent_is_assigned_improved_degraded_and_rolled_back_live(where, request, tmp_path, capfd):
    store = request.getfixturevalue("cluster") if where == "kafka" else Cluster(tmp_path, capfd)
    request.addfinalizer(store.kill_workers)
    store.start_worker()
    output = run_example("closed_loop.py")
    assert [line.split()[0] for line in output.splitlines()] == [
        "started",
        "assigned",
        "improved",
        "degraded:",
        "rolled",
    ]
    query = (
        "SELECT kind, strategy FROM decisions WHERE kind IN ('strategy_applied', 'strategy_rolled_back') ORDER BY seq"
    )
    # The agent hears a decision before the tables hold it.
    wait_until(lambda: len(store.sql(query)) >= 2)
    applied, rolled_back = store.sql(query)
    assert (applied, rolled_back["kind"]) == (
        {"kind": "strategy_applied", "strategy": "careful"},
        "strategy_rolled_back",
    )
    assert store.sql("SELECT cause FROM rejected_events") == []
