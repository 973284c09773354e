"""An id is remembered for ever: a repeat is dropped, and a late score finds its run."""

import random
from functools import partial

import numpy as np
import pytest
from msgspec import Struct

from strop_processors import first_rules, id_index, recent_runs, registry, unjoined
from strop_processors.accepted import Outcomes
from strop_processors.adoption import Adoption
from strop_processors.agent import Agent
from strop_processors.learner import Learner
from strop_processors.snapshot import dump_agent, dump_changes, load_agent
from strop_schemas import limits
from strop_schemas.event_table import Selection
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import Run
from strop_streams.spill import spill
from tests.support.folding import Folding


class Joins(Struct):
    seen: list[tuple[int | None, bool]] = []


class Joiner(Learner[Joins]):
    name = "joiner"

    def learn(self, runs):
        self.state.seen += [(score.run_place, score.before is not None) for score in runs.scores]


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    monkeypatch.setattr(registry, "LEARNERS", (Joiner,))
    monkeypatch.setattr(recent_runs, "WHOLE_RUNS", 10)
    for name, size in {"FRESH_IDS": 8, "BLOCK_IDS": 64, "LARGEST_MERGE": 512}.items():
        monkeypatch.setattr(id_index, name, size)


def runs(numbers):
    return [Run("a", True, f"r{number}") for number in numbers]


def score(run_id, **fields):
    return {"type": "run_scored", "run_id": run_id, "score": 0.5} | fields


@pytest.mark.parametrize("seed", range(3))
def test_each_id_is_accepted_once_through_every_kind_of_snapshot(seed):
    rng, agent, seen, stored = random.Random(seed), Agent("a"), set(), {}
    for _ in range(150):
        numbers = rng.choices(range(3_000), k=rng.choice([1, 5, 60]))
        expected = [at for at, number in enumerate(numbers) if number not in seen and not seen.add(number)]
        assert agent.learn(Selection.of(runs(numbers))).indexes.tolist() == expected
        spill(agent.record.run_ids)
        if (draw := rng.random()) < 0.02:
            agent = load_agent(dump_agent(agent))
        elif draw < 0.2:
            stored |= dump_changes(agent)
            agent = load_agent(stored["a"], partial(map, stored.get), spill)
    assert any(isinstance(level.keys, np.memmap) for level in agent.record.run_ids.closed_levels)


def test_a_snapshot_writes_old_ids_once_and_memory_does_not_keep_them():
    agent, sizes, footprints = Agent("a"), [], []
    for start in range(0, 20_000, 1_000):
        agent.learn(Selection.of(runs(range(start, start + 1_000))))
        sizes.append(sum(map(len, dump_changes(agent).values())))
        spill(agent.record.run_ids)
        footprints.append(agent.record.run_ids.footprint())
    assert sizes[-1] < 1.5 * sizes[0]
    assert footprints[-1] == footprints[0]


def test_a_score_joins_a_run_that_is_no_longer_recent():
    folding = Folding([*[{"success": True}] * 500, score("3"), score("499")])
    assert folding.fleet["a"].learner(Joiner).state.seen == [(3, False), (499, True)]
    assert folding.reports("unjoined") == {}


def test_scores_and_marks_that_find_no_run_are_reported(monkeypatch):
    monkeypatch.setattr(unjoined, "WAITING_RUNS", 2)
    mark = {"type": "run_marked", "run_id": "nowhere", "mark": "false-fail"}
    folding = Folding([*(score(f"r{number}") for number in range(5)), mark, {"run_id": "r4", "success": True}])
    expected = {"waiting_scores": 1, "dropped_scores": 3, "missed_marks": 1, "run_ids": ["r3"]}
    assert folding.reports("unjoined") == {"": expected}


def test_the_row_goes_once_the_run_has_come():
    assert Folding([score("r")]).feed([{"run_id": "r", "success": True}]).reports("unjoined") == {}


def test_more_early_scores_than_a_run_can_hold_stop_nothing():
    early = [score("r", name=f"judge-{number}") for number in range(limits.SCORES + 1)]
    folding = Folding([*early, {"run_id": "r", "success": False}])
    assert folding.fleet["a"].last_run_id == "r"
    assert len(folding.fleet["a"].recent_run("r").scores) == len(early)


def test_a_reporter_cannot_use_up_an_operators_id():
    setting = {"type": "policy_set", "auto_apply": True, "event_id": "x"}
    folding = Folding([score("r", event_id="x"), setting, setting, score("r", event_id="x")])
    assert [outcome is not None for outcome in folding.outcomes] == [True, True, False, False]


def test_a_repeat_that_the_first_rules_accepted_keeps_its_place(monkeypatch):
    monkeypatch.setattr(first_rules, "RUN_IDS", 5)
    setting = {"type": "policy_set", "auto_apply": True}
    # Their window held r10 and had lost r0. So the setting was the 14th event accepted.
    events = [*runs([*range(12), 10, 0]), parse_fields(setting, "a"), *runs([1])]
    (decision,) = Folding([setting]).decisions
    recorded = decision.model_copy(update={"place": 14, "evidence": decision.evidence | {"rules_version": 1}})
    Adoption(Agent("a"), [recorded]).fold(selection := Selection.of(events), outcomes := Outcomes())
    assert [outcome and outcome.place for outcome in outcomes.each(selection.table)[12:]] == [None, 13, 14, None]
