import random
import shlex
from itertools import groupby

import numpy as np
import pytest

from strop_processors.opportunities.learner import Opportunities
from strop_processors.opportunities.tasks import MAX_TASKS
from strop_processors.opportunities.traffic import MAX_COLUMNS, MAX_STRATEGIES
from tests.support.folding import Folding, assert_pure_fold
from tests.support.ordinary import BY_TIER, ordinary, tick

START = {"type": "experiment_started", "experiment": "try-b", "baseline": "a", "strategies": ["a", "b"]}


def ranking(folding, value="", slot="default"):
    rows = folding.reports("rankings")[slot]["rows"]
    return {row["strategy"]: row for row in rows if row["context_value"] == value}


def found(folding, slot="default"):
    return folding.reports("traffic")[slot]["opportunities"]


def gap(rows):
    return rows["b"]["adjusted_success"] - rows["a"]["adjusted_success"]


def test_a_better_strategy_is_nominated_without_a_tick():
    (opportunity,) = found(Folding(ordinary(800, {"a": 0, "b": 0.25})))
    assert (opportunity["strategy"], opportunity["baseline"], opportunity["by_task"]) == ("b", "a", True)
    assert opportunity["gain"] == pytest.approx(0.25, abs=0.07)
    assert opportunity["command"] == "strop experiment start try-b a b --agent a"


def test_the_fit_is_least_squares_with_a_term_for_each_task():
    runs = ordinary(500, {"a": 0, "b": 0.2, "c": 0.1})
    terms = ["b", "c", *(f"t{task}" for task in range(50))]
    design = np.array([[term in (run["strategy"], run["task"]) for term in terms] for run in runs], float)
    expected = np.linalg.lstsq(design, np.array([run["success"] for run in runs], float))[0][0]
    assert gap(ranking(Folding(runs))) == pytest.approx(expected)


def test_the_strategy_with_the_easy_tasks_is_not_taken_for_the_better():
    easy = ordinary(1500, {"a": 0}, 1, [*range(35, 50)] * 5 + [*range(50)])
    hard = ordinary(1500, {"b": 0.15}, 2, [*range(15)] * 5 + [*range(50)])
    rows = ranking(Folding(easy + hard))
    assert rows["a"]["success_rate"] > rows["b"]["success_rate"]
    assert rows["b"]["rank"] == 1
    assert gap(rows) == pytest.approx(0.15, abs=0.06)


def test_the_order_of_the_runs_does_not_matter():
    runs = ordinary(600, {"a": 0, "b": 0.1, "c": 0.2})
    mixed, grouped = ranking(Folding(runs)), ranking(Folding(sorted(runs, key=lambda run: run["strategy"])))
    for name, row in mixed.items():
        assert grouped[name] == pytest.approx(row)


def test_more_tasks_than_fit_are_still_compared_when_strategies_come_in_turn():
    def one_pass(strategy, gain):
        rng = random.Random(strategy)
        return [
            {"task": str(task), "strategy": strategy, "success": rng.random() < task % 7 / 8 + gain}
            for task in range(2 * MAX_TASKS + 500)
        ]

    folding = Folding(one_pass("b", 0.1) + one_pass("a", 0))
    assert ranking(folding)["b"]["by_task"]
    assert gap(ranking(folding)) == pytest.approx(0.1, abs=0.04)
    assert len(folding.fleet["a"].learner(Opportunities).state.slots["default"].traffic.tasks.rows) <= MAX_TASKS


def test_strategies_that_share_no_task_are_not_compared():
    folding = Folding(ordinary(300, {"a": 0}, 1, range(15)) + ordinary(300, {"b": 0}, 2, range(35, 50)))
    assert [row.get("rank") for row in ranking(folding).values()] == [None, None]
    assert not found(folding)
    assert not folding.decided("recommendation_changed")


@pytest.mark.parametrize("task_of", [lambda number: None, str], ids=["unnamed", "one-off"])
def test_without_repeating_tasks_the_comparison_says_that_it_is_unadjusted(task_of):
    runs = [run | {"task": task_of(number)} for number, run in enumerate(ordinary(800, {"a": 0, "b": 0.25}))]
    retries = runs[::10]
    (opportunity,) = found(Folding(runs + retries))
    assert not opportunity["by_task"]
    assert "not adjusted" in opportunity["summary"]


def test_equal_strategies_are_seldom_recommended_and_intervals_cover():
    streams = [Folding(ordinary(500, {"a": 0.1, "b": 0.1, "c": 0.1}, seed)) for seed in range(40)]
    assert sum(bool(it.decided("recommendation_changed") or found(it)) for it in streams) <= 4
    rows = [row for it in streams for row in ranking(it).values()]
    assert sum(row["adjusted_low"] < 0.495 < row["adjusted_high"] for row in rows) >= 0.9 * len(rows)


def test_two_failures_in_a_dozen_runs_are_no_opportunity():
    many = [{"strategy": "a", "success": number % 100 != 0} for number in range(900)]
    assert not found(Folding(many + [{"strategy": "b", "success": number > 1} for number in range(12)]))


def test_each_context_value_gets_its_own_best_and_decisions_are_few():
    folding = Folding(ordinary(6000, BY_TIER))
    changes = folding.decided("recommendation_changed")
    choices = changes[-1].evidence["advice"]["choices"]
    assert [(it["context_value"], it["strategy"]) for it in choices] == [("pro", "b"), ("", "a")]
    assert len(list(groupby(it.summary for it in changes))) <= 4
    assert len(changes) <= 8, "with those that only restate a gain"
    assert [(it["context_value"], it["strategy"]) for it in found(folding)] == [("", "a"), ("pro", "b")]


def test_old_runs_fade_so_a_recommendation_follows_a_change(monkeypatch):
    monkeypatch.setattr("strop_processors.opportunities.table.FADE_RUNS", 256)
    folding = Folding(ordinary(4000, {"a": 0.3, "b": 0}) + ordinary(3000, {"a": 0, "b": 0.3}, 2))
    assert folding.decided("recommendation_changed")[-1].strategy == "b"


def test_marks_correct_the_ranking_and_withdraw_the_recommendation():
    runs = [{"task": str(n // 2), "strategy": "ab"[n % 2], "success": n % 2 == 1 or n % 6 == 0} for n in range(120)]
    folding = Folding(runs)
    assert found(folding)
    failures = [str(number) for number, run in enumerate(runs, 1) if not run["success"]]
    folding.feed([{"type": "run_marked", "run_id": run_id, "mark": "false-fail"} for run_id in failures])
    assert ranking(folding)["a"]["success_rate"] == pytest.approx(1)
    assert not found(folding)
    assert [name for name, _ in groupby(it.strategy for it in folding.decided("recommendation_changed"))] == ["b", None]


def test_an_experiment_silences_the_opportunity_and_outranks_the_traffic():
    folding = Folding([*ordinary(600, {"a": 0, "b": 0.3}), START])
    assert not found(folding)
    folding.feed([{"type": "experiment_stopped", "experiment": "try-b"}])
    assert not found(folding)
    assert folding.decided("recommendation_changed")[-1].strategy is None
    folding.feed(ordinary(1000, {"a": 0, "b": 0.3}, 2))
    assert found(folding)[0]["command"].startswith("strop experiment start try-b-2 ")


def test_only_unrandomised_slots_of_a_run_count():
    runs = [
        run | {"strategy": "x", "experiment": "e", "other_slots": [{"slot": "model", "strategy": run["strategy"]}]}
        for run in ordinary(600, {"a": 0, "b": 0.3})
    ]
    folding = Folding(runs)
    assert list(folding.reports("rankings")) == ["model"]
    assert shlex.split(found(folding, "model")[0]["command"])[-2:] == ["--slot", "model"]


def test_state_is_bounded_when_nothing_repeats_and_the_signal_survives():
    runs = ordinary(4000, {"a": 0, "b": 0.3})
    for number, run in enumerate(runs):
        run["context"] |= {"request": str(number), f"key{number}": "x"}
        if number % 2:
            run |= {"strategy": f"s{number}", "slot": f"slot{number}" if number % 4 == 1 else None}
    folding = Folding(runs)
    slots = folding.fleet["a"].learner(Opportunities).state.slots
    traffic = slots["default"].traffic
    assert len(slots) <= 16
    assert len(traffic.arms) <= MAX_STRATEGIES
    assert traffic.columns == sum(len(table) for _, _, table in traffic.tables()) <= MAX_COLUMNS
    assert found(folding)[0]["strategy"] == "b"


def test_it_is_a_pure_fold():
    mark = {"type": "run_marked", "run_id": "7", "mark": "false-fail"}
    events = [*ordinary(900, BY_TIER), mark, tick(), START, *ordinary(300, BY_TIER, 2), tick(1)]
    assert assert_pure_fold(events, [1, 49, 50, 333, 901, 903]).decided("recommendation_changed")


def test_a_context_s_opportunity_confines_its_experiment():
    command = found(Folding(ordinary(6000, BY_TIER)))[1]["command"]
    assert command == "strop experiment start try-b-pro a b --agent a --where tier=pro"


def test_advice_quotes_the_gain_that_the_ranking_shows_and_clients_hear_when_it_shrinks():
    folding = Folding(ordinary(400, {"a": 0, "b": 0.3}) + ordinary(6000, {"a": 0, "b": 0.05}, 2))
    (choice,), shown = folding.reports("traffic")["default"]["choices"], gap(ranking(folding))
    first, *_, last = (it.evidence["advice"]["choices"][-1]["gain"] for it in folding.decided("recommendation_changed"))
    assert choice["gain"] == found(folding)[0]["gain"] == pytest.approx(shown)
    assert first > 0.2 > 0.1 > last == pytest.approx(shown, abs=0.03)


def test_the_frontier_leaves_out_what_is_both_dearer_and_worse():
    costs = {"large": 0.1, "small": 0.001, "dated": 0.05}
    runs = ordinary(3000, {"large": 0.3, "small": 0.15, "dated": 0})
    folding = Folding([run | {"cost_usd": costs[run["strategy"]]} for run in runs])
    for rows in (ranking(folding), ranking(folding, "pro")):
        assert {name: row["cost_usd"] for name, row in rows.items()} == pytest.approx(costs)
        assert {name for name, row in rows.items() if row["on_frontier"]} == {"large", "small"}
    assert ranking(Folding(runs))["large"]["on_frontier"] is None
