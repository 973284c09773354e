import json
import os
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from strop.training.execution import execute
from strop.training.plan import read_plan
from strop.training.results import trend
from strop.training.trials import schedule

EXAMPLE = Path(__file__).parents[2] / "examples/training/training.toml"


def plan(strop, script, tasks=("t",), timeout=60):
    path = strop.folder / "training.toml"
    listed = ", ".join(f"{{ name = {json.dumps(task)} }}" for task in tasks)
    command = json.dumps(["sh", "-c", script, "sh", "{task}"])
    strategies = '[{ name = "x" }, { name = "y" }]'
    path.write_text(
        f'agent = "a"\ntimeout = {timeout}\ncommand = {command}\nstrategies = {strategies}\ntasks = [{listed}]'
    )
    return path


def test_the_example_runs_real_code_under_pytest(strop):
    strop.output("train", "run", EXAMPLE, "--complexity", "medium", "--seed", 5, "--jobs", 2)
    runs = strop.sql("SELECT strategy, success, experiment, weights FROM runs")
    assert len(runs) == 6
    assert {run["success"] for run in runs} == {True, False}
    for run in runs:
        assert run["success"] == (run["strategy"] != "conservative")
        assert (run["experiment"], list(run["weights"].values())) == ("training-1", [1 / 3] * 3)


def test_status_and_validation(strop):
    path = plan(strop, """test ! -e broken && echo '{"score": 0.75}' > "$STROP_RESULT" """)
    assert "no training runs" in strop.call("train", "validate", path).err
    rows = strop.json("train", "run", path, "--iterations", 10, "--seed", 1)["strategies"]
    assert sum(row["executions"] for row in rows) == 20
    assert {(row["score"], round(row["moving_average"], 9), row["trend"]) for row in rows} == {(0.75, 0.75, "steady")}
    assert "consistent" in strop.output("train", "validate", path)
    (strop.folder / "broken").touch()
    assert strop.call("train", "validate", path).code == 1
    after = strop.json("train", "run", path, "--seed", 1)
    assert after["experiment"]["runs"] == 22
    for before, row in zip(rows, after["strategies"], strict=True):
        assert row["moving_average"] == pytest.approx(0.75 * 0.6 ** (row["executions"] - before["executions"]))


def test_it_judges_by_the_score_once_the_commands_give_one(strop):
    script = """test -e scores || exit 0; test $STROP_STRATEGY = x && s=0.3 || s=0.95; echo '{"score":' $s '}' >"""
    path = plan(strop, f'{script} "$STROP_RESULT"')
    assert strop.json("train", "run", path)["experiment"]["outcome"] == "success"
    (strop.folder / "scores").touch()
    found = strop.json("train", "run", path, "--iterations", 55, "--jobs", 4, "--seed", 1)["experiment"]
    assert (found["experiment"], found["outcome"], found["status"], found["leader"]) == (
        "training-2",
        "score",
        "won",
        "y",
    )


def test_names_stay_text(strop):
    name = "a b; $(touch made) {strategy}"
    strop.output("train", "run", plan(strop, 'printf %s "$1"; exit 1', [name]))
    assert [run["error"] for run in strop.sql("SELECT error FROM runs")] == [name] * 2
    assert not (strop.folder / "made").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_timeout_ends_the_whole_group(strop):
    strop.output("train", "run", plan(strop, "sleep 60 & echo $! >> children; wait", timeout=1), "--jobs", 2)
    assert strop.sql("SELECT DISTINCT cause FROM runs") == [{"cause": "timeout"}]
    for pid in (strop.folder / "children").read_text().split():
        stat = Path(f"/proc/{pid}/stat")
        assert not stat.exists() or stat.read_text().split()[2] == "Z"


def test_an_interruption_keeps_what_finished(strop):
    script = f'echo >> count; test "$(wc -l < count)" -lt 4 || (kill -TERM {os.getpid()}; sleep 60)'
    assert strop.call("train", "run", plan(strop, script), "--iterations", 50).code == 130
    assert strop.sql("SELECT count() AS runs, countIf(success) AS passed FROM runs") == [{"runs": 3, "passed": 3}]


def test_an_interruption_is_heard_whichever_thread_takes_the_signal(strop, monkeypatch):
    def interrupted(*arguments):
        # By then the main thread is waiting for this run.
        time.sleep(0.5)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        return execute(*arguments)

    monkeypatch.setattr("strop.training.trials.execute", interrupted)
    result = strop.call("train", "run", plan(strop, "sleep 20"), "--iterations", 1)
    assert (result.code, "with 0 of" in result.err) == (130, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"y"', '"x"', "repeated"), ("agent =", "agent", "TOML"), ('["sh"', '["no-such-program"', "cannot run")],
)
def test_a_bad_file_is_refused_with_its_cause(strop, old, new, cause):
    path = plan(strop, "true")
    path.write_text(path.read_text().replace(old, new))
    result = strop.call("train", "run", path)
    assert result.code == 2
    assert cause in result.err


def test_no_draw_depends_on_the_one_before():
    draws = [strategy for _, strategy in schedule(["t"], "xy", 4000, Random(1))]
    assert all(900 < count < 1100 for count in Counter(zip(draws[::2], draws[1::2], strict=True)).values())


def test_trend():
    assert [trend(it) for it in ([1, 0], [0] * 5 + [1] * 5, [1] * 5 + [0] * 5)] == [None, "improving", "declining"]


def test_on_kafka(cluster):
    cluster.start_worker()
    assert cluster.json("train", "run", plan(cluster, "true"))["experiment"]["runs"] == 2


def test_a_plan_may_start_with_a_byte_order_mark(tmp_path):
    (path := tmp_path / "training.toml").write_text(EXAMPLE.read_text("utf-8"), "utf-8-sig")
    assert read_plan(path) == read_plan(EXAMPLE)
