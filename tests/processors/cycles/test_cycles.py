import random

import pytest

from tests.support.folding import Folding, assert_pure_fold
from tests.support.ordinary import ordinary, steady, tick
from tests.support.traffic import runs, steering


def agent_row(folding):
    return folding.reports("agent")[""]


def target(events):
    return list(Folding(events).reports("cycle").values())[-1]["target"]


def test_a_cycle_is_measured_against_the_baseline():
    first = steady(600, 2, duration_ms=1000, cost_usd=0.02, error="Timeout after 30s")
    second = steady(800, 4, duration_ms=500, cost_usd=0.01)
    cycles = Folding([*first, tick(0), *second, tick(15)]).reports("cycle")
    assert cycles["1"]["patterns_analysed"] == cycles["1"]["patterns_detected"] == 1
    report = cycles["2"]
    assert report["baseline"] == pytest.approx(
        {"runs": 600, "success_rate": 0.5, "error_rate": 0.5, "duration_ms": 1000, "cost_usd": 0.02, "score": 0.425}
    )
    assert report["own"] == pytest.approx(
        {"runs": 800, "success_rate": 0.75, "error_rate": 0, "duration_ms": 500, "cost_usd": 0.01, "score": 0.675}
    )
    assert report["target"]["improvement"] == pytest.approx(0.675 / 0.425 - 1)
    assert (report["target"]["status"], report["target"]["days"], report["trend"]) == ("reached", 15, "improving")
    assert report["drifts"][0].startswith("Success rose from 5")
    assert report["started_at"] == cycles["1"]["ended_at"]


@pytest.mark.parametrize(
    ("runs", "days", "status"),
    [(5000, 25, "behind"), (5000, 1, "on_track"), (100, 7, "not_known"), (5000, 0.5, "too_early")],
)
def test_the_target_is_judged_by_an_interval(runs, days, status):
    assert target([*steady(5000, 5), tick(0), *steady(runs, 7), tick(days)])["status"] == status


def test_the_order_of_a_file_is_no_progress():
    weak_first = steady(600, 1) + steady(100, 2) + steady(3000)
    folding = Folding(weak_first)
    assert agent_row(folding)["improvement"] is None
    first, second = folding.feed([tick(0), *weak_first, tick(2)]).reports("cycle").values()
    assert (first["target"]["status"], first["target"]["improvement"]) == ("too_early", None)
    assert (second["target"]["status"], second["target"]["improvement"]) == ("not_known", pytest.approx(0))


def test_an_unchanged_agent_is_seldom_said_to_be_on_track():
    def noisy(rng):
        return [{"success": rng.random() < 0.5, "duration_ms": rng.lognormvariate(7, 1)} for _ in range(60)]

    start = {"type": "policy_set", "baseline_runs": 60}
    targets = [target([start, *noisy(rng), tick(0), *noisy(rng), tick(1)]) for rng in map(random.Random, range(150))]
    assert sum(it["status"] in ("on_track", "reached") for it in targets) <= 2
    assert sum(it["low"] < 0 < it["high"] for it in targets) >= 145


def test_failing_fast_does_not_raise_the_score():
    assert target([*steady(500, duration_ms=1000), tick(0), *steady(200, 2, duration_ms=1), tick(1)])["high"] < -0.2


def test_empty_cycles_and_an_agent_that_always_fails_have_reports():
    events = [tick(0), *steady(500, 1, duration_ms=0), tick(1), *steady(9, 1), tick(2), tick(3)]
    reports = Folding(events).reports("cycle").values()
    assert [report["own"]["runs"] for report in reports] == [0, 500, 9, 0]
    assert [it["target"]["status"] for it in reports] == ["no_baseline", "too_early", "not_known", "not_known"]


def test_a_new_baseline_is_made_of_the_runs_that_follow():
    events = [*steady(600, 2), tick(0, new_baseline=True), *steady(550), tick(1), *steady(150, 10), tick(3)]
    report = Folding(events).reports("cycle")["3"]
    assert (report["baseline"]["runs"], report["baseline"]["success_rate"], report["target"]["days"]) == (550, 1, 2)


def test_a_mark_corrects_only_the_stretches_that_hold_the_run():
    folding = Folding([*steady(1000, 1), tick(0), *steady(100, 1)])
    marks = [{"type": "run_marked", "run_id": run_id, "mark": "false-fail"} for run_id in ("1", "2", "2", "1050")]
    report = folding.feed([*marks, tick(1)]).reports("cycle")["2"]
    assert (report["own"]["success_rate"], report["baseline"]["success_rate"]) == pytest.approx((1 / 100, 2 / 1000))
    row = agent_row(folding)
    assert (row["total"]["success_rate"], row["recent"]["success_rate"]) == pytest.approx((3 / 1100, 1 / 600))
    assert folding.reports("cycle")["1"]["own"]["success_rate"] == 0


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


def test_it_is_a_pure_fold():
    rng = random.Random(1)
    timed = [{"success": rng.random() < 0.8, "duration_ms": rng.expovariate(0.01)} for _ in range(1300)]
    mark = {"type": "run_marked", "run_id": "5", "mark": "false-pass"}
    folding = assert_pure_fold([*timed[:700], tick(0), *timed[700:], mark, tick(20)], [1, 60, 250, 251, 1100])
    assert folding.reports("cycle")["2"]["target"]["status"] == "behind"
