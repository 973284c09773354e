from datetime import timedelta
from random import Random

import pytest

from tests.support.folding import Folding, assert_pure_fold
from tests.support.traffic import START

ACCEPT = {"type": "regression_accepted", "by": "ops"}


def traffic(count, rate, seed=1, **fields):
    rng = Random(f"{seed} {count} {rate}")
    return [{"success": rng.random() < rate, "task": f"t{rng.randrange(30)}", **fields} for _ in range(count)]


def dated(runs, step=1):
    return [run | {"timestamp": (START + timedelta(minutes=step * n)).isoformat()} for n, run in enumerate(runs)]


def trend(folding):
    return folding.reports("agent")[""]["trend"]


def kinds(folding):
    return [it.kind for it in folding.decisions if it.kind.startswith(("regression_", "improvement_"))]


def test_a_fall_says_since_when_and_what_came_with_it():
    before = traffic(1000, 0.93, revision="r1", error="KeyError: 'price'", context={"tier": "pro"})
    after = traffic(300, 0.55, revision="r2", error="TimeoutError: no answer", context={"tier": "pro"})
    folding = assert_pure_fold(dated(before + after), [7, 39, 995, 1013, 1030])
    (found,) = folding.decided("regression_detected")
    facts = found.evidence
    assert (found.subject, trend(folding)) == ("success", "declining")
    assert found.place < 1080
    assert int(facts["since_run_id"]) == facts["since_place"] == pytest.approx(1001, abs=15)
    assert facts["since_time"].startswith((START + timedelta(minutes=facts["since_place"] - 1)).isoformat()[:19])
    timeouts = folding.decided("pattern_detected")[-1].subject
    assert [(it["kind"], it["value"]) for it in facts["factors"]] == [("revision", "r2"), ("pattern", timeouts)]
    assert found.summary.startswith("Success fell from 9") and "with revision r2" in found.summary
    assert folding.reports("regression")["success"]["current"] == pytest.approx(0.55, abs=0.08)


def test_a_fall_in_one_context_names_it():
    def tiers(count, pro):
        pairs = zip(
            traffic(count, 0.9, context={"tier": "free"}), traffic(count, pro, 2, context={"tier": "pro"}), strict=True
        )
        return [run for pair in pairs for run in pair]

    found = Folding(tiers(500, 0.9) + tiers(200, 0.3)).decided("regression_detected")[0]
    assert found.summary.endswith("mostly in tier=pro")


def test_it_stays_declining_until_it_recovers():
    folding = Folding(traffic(500, 0.93) + traffic(6000, 0.55))
    assert (trend(folding), kinds(folding)) == ("declining", ["regression_detected"])
    (fall,) = folding.decided("regression_detected")
    assert trend(folding.feed(traffic(1000, 0.75))) == "declining"
    folding.feed(traffic(400, 0.93))
    assert (trend(folding), folding.reports("regression")) == ("stable", {})
    assert folding.decided("regression_recovered")[0].evidence["ends"] == fall.decision_id


def test_an_accepted_level_is_the_usual_one():
    folding = Folding([*traffic(500, 0.93), ACCEPT, *traffic(400, 0.7), ACCEPT | {"measure": "cost_usd"}, ACCEPT])
    assert folding.rejected == ["the agent has no open regression", "the agent has no open regression of cost_usd"]
    assert trend(folding.feed(traffic(1500, 0.7))) == "stable"
    folding.feed(traffic(300, 0.3))
    assert kinds(folding) == ["regression_detected", "regression_accepted", "regression_detected"]


def test_a_further_fall_is_announced_and_so_is_the_loss_of_a_gain():
    assert kinds(Folding(traffic(800, 0.95) + traffic(500, 0.8) + traffic(300, 0.3))) == ["regression_detected"] * 2
    folding = Folding(traffic(1000, 0.6) + traffic(600, 0.9))
    assert trend(folding) == "improving"
    assert kinds(folding.feed(traffic(300, 0.65))) == ["improvement_detected", "regression_detected"]


def test_harder_known_tasks_are_told_apart():
    def of(tasks, count):
        rng = Random(count)
        return [{"task": str(task), "success": rng.random() < 0.3 + task / 30} for task in rng.choices(tasks, k=count)]

    folding = Folding(of(range(20), 2000) + of(range(4), 700))
    row = folding.reports("agent")[""]
    assert (kinds(folding), row["trend"]) == ([], "stable")
    assert row["task_mix_effect"] == pytest.approx(row["recent"]["success_rate"] - 0.617, abs=0.08)


@pytest.mark.parametrize("measure", ["cost_usd", "duration_ms"])
def test_a_rise_in_cost_or_duration(measure):
    rng = Random(1)
    amounts = [rng.lognormvariate(0, 0.5) * (3 if n >= 600 else 1) * (n % 7 > 0) for n in range(800)]
    folding = assert_pure_fold([{"success": True, measure: amount} for amount in amounts], [33, 610, 640])
    (found,) = folding.decided("regression_detected")
    assert (found.subject, found.evidence["observed"] / found.evidence["expected"]) == (measure, pytest.approx(3, 0.3))


@pytest.mark.parametrize("name", [None, "tone"])
def test_a_fall_in_scores_that_come_late(name):
    rng, events = Random(1), []
    for number in range(900):
        score = min(1.0, rng.gauss(0.85 if number < 650 else 0.7, 0.1))
        events.append({"run_id": f"r{number}", "success": True})
        events += [{"type": "run_scored", "run_id": f"r{number - 50}", "score": score, "name": name}] * (number >= 50)
    (found,) = assert_pure_fold(events, [100, 1201, 1290]).decided("regression_detected")
    assert found.subject == ("score:tone" if name else "score")
    assert int(found.evidence["since_run_id"][1:]) == pytest.approx(600, abs=10)


def test_grading_runs_again_is_no_fall():
    regrades = [{"type": "run_scored", "run_id": str(number), "score": 0.1} for number in range(1, 300)]
    assert not kinds(Folding(traffic(500, 1, score=0.9) + regrades))


def test_a_file_that_begins_with_the_newest_run_shows_no_fall():
    assert not kinds(Folding(dated(traffic(800, 0.9) + traffic(800, 0.5), step=-1)))


def test_failures_that_are_marked_as_false_do_not_count():
    start = [{"success": True}] * 400 + [{"success": False}] * 5
    marks = [{"type": "run_marked", "run_id": str(number), "mark": "false-fail"} for number in range(401, 406)]
    more = [{"success": number > 0} for number in range(15)]
    assert (kinds(Folding(start + more)), kinds(Folding(start + marks + more))) == (["regression_detected"], [])


def test_new_rules_announce_what_began_before_them_and_keep_what_was_announced():
    old = Folding(traffic(500, 0.93) + traffic(200, 0.5))
    for folding, earlier, announced in (
        (old, [], ["regression_detected"]),
        (Folding([{"success": True}]), old.decisions, []),
    ):
        agent = folding.fleet["a"]
        for learner in agent.learners.values():
            learner.adopt(earlier)
        agent.decide("rules_changed", "2", "", {})
        agent.announce()
        assert [it.kind for it in agent.take_decisions()[1:]] == announced
        assert agent.standing()["regressions"] == ["success"]


def test_a_second_pass_over_tasks_in_the_same_order_is_no_fall():
    order = [{"task": str(n), "success": n % 10 > (2 if n < 300 else 0)} for n in range(500)]
    rng = Random(1)
    first, second = rng.sample(order, 500), sorted(order, key=lambda run: not run["success"])[::-1]
    assert not Folding(first + second[:140]).decided("regression_detected")


def test_a_fall_on_new_tasks_says_so():
    events = [run | {"task": str(n)} for n, run in enumerate(traffic(300, 0.9) + traffic(100, 0.4))]
    assert "on new tasks" in Folding(events).decided("regression_detected")[0].summary


@pytest.mark.parametrize("seed", range(3))
def test_small_batches_give_the_same(seed):
    rng, events = Random(seed), []
    for stage, (rate, scale) in enumerate([(0.95, 1), (0.4, 4), (0.95, 1), (0.3, 1)]):
        for _ in range(130):
            amounts = {name: scale * rng.lognormvariate(0, 0.2) for name in ("cost_usd", "duration_ms")}
            run = {"success": rng.random() < rate, "scores": {"tone": rate}} | amounts
            events.append({name: it for name, it in run.items() if name == "success" or rng.random() < 0.8})
        events += [{"type": "run_marked", "run_id": str(len(events)), "mark": "false-pass"}, *[ACCEPT] * (stage == 3)]
    assert len(kinds(assert_pure_fold(events + traffic(60, 0.3), rng.sample(range(580), 150)))) >= 6


def test_a_short_spotless_start_is_not_held_against_an_agent():
    assert not kinds(Folding(traffic(60, 1) + traffic(2500, 0.94)))


def test_an_open_regression_shows_its_level_over_all_the_runs_since():
    folding = Folding(traffic(800, 0.95) + traffic(20, 0, error="No answer") + traffic(600, 0.6))
    row, (found,) = folding.reports("regression")["success"], folding.decided("regression_detected")
    assert "to 0% in its last 10 runs" in found.summary
    assert (row["observed"], row["runs"]) == (pytest.approx(0.58, abs=0.04), 620)
    assert f"to {row['observed']:.0%} in its last 620 runs, since run 801" in row["summary"]
    assert 'with errors like "No answer"' in row["summary"]
