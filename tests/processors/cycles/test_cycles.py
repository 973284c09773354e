import random
import subprocess
import sys

import pytest

from strop_processors.snapshot import dump_agent
from tests.support.folding import Folding, assert_pure_fold
from tests.support.ordinary import ordinary, steady, tick
from tests.support.traffic import runs, steering


def agent_row(folding):
    return folding.reports("agent")[""]


def timed_cycles(means, seed=1):
    rng, events = random.Random(seed), []
    for day, mean in enumerate(means):
        events += [{"success": True, "duration_ms": mean * rng.lognormvariate(0, 0.5)} for _ in range(60)] + [tick(day)]
    return events


def test_a_cycle_is_measured_against_the_baseline():
    first = steady(200, 2, duration_ms=1000, cost_usd=0.02, error="Timeout after 30s")
    second = steady(100, 4, duration_ms=500, cost_usd=0.01)
    cycles = Folding([*first, tick(0), *second, tick(15)]).reports("cycle")
    assert cycles["1"]["patterns_analysed"] == cycles["1"]["patterns_detected"] == 1
    report = cycles["2"]
    assert report["baseline"] == pytest.approx(
        {"runs": 200, "success_rate": 0.5, "error_rate": 0.5, "duration_ms": 1000, "cost_usd": 0.02, "score": 0.425}
    )
    expected = {"runs": 100, "success_rate": 0.75, "error_rate": 0, "duration_ms": 500, "score": 0.75 * 0.9}
    expected |= {"improvement": 0.675 / 0.425 - 1, "days": 15, "on_track": True, "trend": "improving"}
    assert {name: report[name] for name in expected} == pytest.approx(expected)
    assert report["started_at"] == cycles["1"]["ended_at"]


def test_too_little_progress_for_the_time_gone_is_behind():
    report = Folding([*steady(600, 5), tick(0), *steady(600, 6), tick(20)]).reports("cycle")["2"]
    assert 0 < report["progress"] < 20 / 30
    assert (report["on_track"], report["trend"]) == (False, "stable")


def test_failing_fast_does_not_raise_the_score():
    events = [*steady(200, duration_ms=1000), tick(0), *steady(200, 2, duration_ms=1), tick(1)]
    assert Folding(events).reports("cycle")["2"]["improvement"] < -0.4


def test_without_a_tick_the_latest_runs_are_compared_with_the_first():
    row = agent_row(Folding(steady(500, 2) + steady(1500)))
    assert (row["runs"], row["success_rate"], row["cycles_completed"]) == (2000, 0.875, 0)
    assert (row["baseline"]["runs"], row["baseline"]["success_rate"], row["recent"]["success_rate"]) == (500, 0.5, 1)
    assert row["improvement"] == pytest.approx(1)


def test_empty_cycles_and_an_agent_that_always_fails_have_reports():
    cycles = Folding([tick(0), *steady(200, 1, duration_ms=0), tick(1), *steady(9, 1), tick(2), tick(3)]).reports(
        "cycle"
    )
    assert [report["runs"] for report in cycles.values()] == [0, 200, 9, 0]
    assert all("improvement" not in report for report in cycles.values())


def test_a_new_baseline_is_made_of_the_runs_that_follow():
    events = [*steady(200, 2), tick(0, new_baseline=True), *steady(150), tick(1), *steady(150, 10), tick(3)]
    report = Folding(events).reports("cycle")["3"]
    assert (report["baseline"]["runs"], report["baseline"]["success_rate"], report["days"]) == (150, 1, 2)


def test_a_mark_corrects_only_the_stretches_that_hold_the_run():
    folding = Folding([*steady(200, 1), tick(0), *steady(100, 1)])
    marks = [{"type": "run_marked", "run_id": run_id, "mark": "false-fail"} for run_id in ("1", "2", "2", "250")]
    report = folding.feed([*marks, tick(1)]).reports("cycle")["2"]
    assert (report["success_rate"], report["baseline"]["success_rate"]) == pytest.approx((1 / 100, 2 / 200))
    assert agent_row(folding)["success_rate"] == pytest.approx(3 / 300)
    assert folding.reports("cycle")["1"]["success_rate"] == 0


def test_the_report_names_experiments_applications_and_opportunities():
    other_slot = ordinary(500, {"x": 0, "y": 0.35}, slot="model")
    events = [*steering(["a"]), *other_slot, tick(0), {"type": "policy_set", "min_success": 0.5}]
    cycles = Folding([*events, *runs(800, ["a"]), tick(1)]).reports("cycle")
    assert (cycles["1"]["live_experiments"], cycles["1"]["applied"]) == (["e"], [])
    assert (cycles["2"]["live_experiments"], cycles["2"]["applied"]) == ([], ["new"])
    assert cycles["1"]["opportunities"][0]["command"].endswith("x y --agent a --slot model")


def test_a_tick_for_another_cycle_is_refused_and_failures_are_counted():
    failed = tick(1) | {"type": "cycle_failed", "cause": "ClickHouse does not answer"}
    folding = Folding([tick(0, cycle=1), tick(0, cycle=1), failed])
    assert folding.rejected == ["the tick is for cycle 1, but the open one is 2"]
    assert (agent_row(folding)["cycles_completed"], agent_row(folding)["cycles_failed"]) == (1, 1)


def test_a_change_in_duration_is_reported_once_and_a_steady_one_never():
    (drift,) = Folding(timed_cycles([1000] * 30 + [2000] * 15)).decided("drift_detected")
    assert drift.subject == "duration_ms"
    assert 30 < drift.evidence["cycle"] <= 33
    assert drift.evidence["after"] / drift.evidence["before"] == pytest.approx(2, rel=0.2)


def test_loading_and_learning_do_not_import_the_drift_detector():
    state = dump_agent(Folding(timed_cycles([1000] * 8 + [3000] * 2)).fleet["a"])
    script = (
        "import sys; from strop_processors.snapshot import load_agent; from strop_schemas.run import Run;"
        "load_agent(sys.stdin.buffer.read()).learn([Run('a', True, '')]); assert 'river.drift' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=state, check=True)


def test_it_is_a_pure_fold():
    events = [*timed_cycles([1000] * 9 + [3000] * 3), {"type": "run_marked", "run_id": "5", "mark": "false-pass"}]
    assert assert_pure_fold([*events, tick(20)], [1, 60, 61, 250, 600]).decided("drift_detected")
