import random

import pytest

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import gather
from strop_processors.flaky.history import TaskHistory
from strop_processors.flaky.learner import Flaky
from strop_schemas.errors import BadEvent
from strop_schemas.json_codec import parse_fields
from tests.support.folding import Folding, assert_pure_fold
from tests.support.histories import runs_of, simulated_label

TWO_BLIPS, MANY_BLIPS = "PPPFPPPPPFPPPP", "PFPPFPFPPFPPFP"


def label(history, flaky):
    return {"type": "task_labelled", "task": "example", "flaky": flaky, "history": history}


def judges(folding):
    return [decision.evidence["judge"] for decision in folding.decided("flaky_judge_changed")]


def a_team_that_mends_at_once(count):
    """Here two blips are two real breakages, which the rules get wrong."""
    return [label(TWO_BLIPS, False), label(MANY_BLIPS, True)] * count


def test_the_model_takes_over_only_once_it_beats_the_rules_and_can_be_switched_off():
    folding = Folding(runs_of(TWO_BLIPS) + a_team_that_mends_at_once(9))
    assert (judges(folding), len(folding.decided("flaky_detected"))) == ([], 1)

    folding.feed(a_team_that_mends_at_once(30))
    assert judges(folding) == ["model"]
    assert [decision.evidence["judge"] for decision in folding.decided("flaky_cleared")] == ["model"]
    validation = folding.reports("flaky_model")[""]
    assert validation["model_accuracy"] > validation["rules_accuracy"] == 0.5

    folding.feed([{"type": "policy_set", "flaky_model": False}])
    assert (judges(folding), len(folding.decided("flaky_detected"))) == (["model", "rules"], 2)


def test_the_model_hands_back_when_it_falls_behind():
    rng = random.Random(1)
    unlearnable = [label(TWO_BLIPS, rng.random() < 0.7) for _ in range(200)]
    assert judges(Folding(a_team_that_mends_at_once(15) + unlearnable)) == ["model", "rules"]


def test_labels_of_one_sort_never_put_the_model_in_charge():
    assert judges(Folding([label("PPFPP", True)] * 100)) == []


def test_the_model_survives_a_snapshot():
    events = a_team_that_mends_at_once(30) + runs_of(MANY_BLIPS)
    assert assert_pure_fold(events, [5, 40, 65]).decided("flaky_detected")[0].evidence["judge"] == "model"


def test_a_task_that_never_flipped_is_not_flaky_to_the_model_either():
    folding = Folding(a_team_that_mends_at_once(30) + runs_of("F" * 9, "red") + runs_of("P" * 99, "green"))
    assert (judges(folding), folding.decided("flaky_detected")) == (["model"], [])


def test_marks_and_labels_of_logged_tasks_teach_the_model():
    marks = [
        {"type": "run_marked", "run_id": "4", "mark": "false-fail"},
        {"type": "run_marked", "run_id": "10", "mark": "confirmed-bug"},
    ]
    labels = [{"type": "task_labelled", "task": task, "flaky": True} for task in ("t", "unknown")]
    validation = Folding(runs_of(TWO_BLIPS) + labels + marks).reports("flaky_model")[""]
    assert (validation["labels"], validation["flaky_labels"]) == (3, 2)


def test_accuracy_on_histories_that_the_model_never_saw():
    rng = random.Random(1)
    model = Folding(simulated_label(rng, "t") for _ in range(600)).fleet["a"].learner(Flaky).state.model
    held_out = [simulated_label(rng, "t") for _ in range(1500)]
    evidence = [(gather(TaskHistory.of(it["history"], it.get("revisions"), 128)), it["flaky"]) for it in held_out]
    assert sum((model.confidence(shown) >= 0.65) == flaky for shown, flaky in evidence) >= 0.9 * len(held_out)
    confident = [flaky for shown, flaky in evidence if rules.confidence(shown) >= 0.8]
    assert sum(confident) >= 0.9 * len(confident)


@pytest.mark.parametrize("fields", [{"history": "PXF"}, {"history": "PF", "revisions": ["a"]}, {"revisions": ["a"]}])
def test_a_malformed_label_is_refused(fields):
    with pytest.raises(BadEvent, match=r"history"):
        parse_fields({"type": "task_labelled", "task": "t", "flaky": True} | fields, agent="a")
