"""What the fold promises to a learner, and what it refuses."""

from array import array
from collections import Counter, deque
from typing import Literal

import numpy as np
import pytest
from msgspec import Struct
from numpy.typing import NDArray
from river import stats

from strop_processors import registry
from strop_processors.learner import Learner
from strop_processors.snapshot import UnreadableState, dump_agent, load_agent
from strop_processors.state import decode_state, encode_state, with_text
from tests.support.folding import Folding, assert_pure_fold

RUNS = [{"success": number % 3 > 0} for number in range(10)]


class Count(Struct):
    runs: int = 0


class Failures(Learner[Count]):
    name = "failures"

    def learn(self, runs):
        self.state.runs += len(runs)
        for _, run in runs.each(~runs.success):
            self.agent.decide("failed", run.run_id, "It failed", {})


class Echo(Learner[Count]):
    name = "echo"
    needs = (Failures,)
    hears = ("failed",)

    def learn(self, runs):
        self.state.runs += len(runs)

    def hear(self, decision):
        self.agent.decide("heard", decision.subject, "It was heard", {"runs": self.state.runs})


@pytest.fixture
def register(monkeypatch):
    return lambda *kinds: monkeypatch.setattr(registry, "LEARNERS", registry.in_order(*kinds))


def test_decisions_are_heard_and_numbered_in_order_of_place(register):
    register(Failures, Echo)
    decisions = assert_pure_fold(RUNS, cuts=[2, 4]).decisions
    expected = [(kind, place) for place in (1, 4, 7, 10) for kind in ("failed", "heard")]
    assert [(it.kind, it.place) for it in decisions] == expected
    assert [it.seq for it in decisions] == list(range(1, 9))
    assert [it.evidence["runs"] for it in decisions[1::2]] == [1, 4, 7, 10]


def test_a_wrong_order_fails_as_it_is_registered():
    with pytest.raises(TypeError, match="Echo needs Failures"):
        registry.in_order(Echo, Failures)


def test_hearing_a_learner_that_is_not_declared_fails(register):
    register(Failures, type("Undeclared", (Echo,), {"needs": ()}))
    with pytest.raises(TypeError, match="needs"):
        Folding(RUNS)


def test_no_learner_is_read_in_the_middle_of_a_batch(register):
    register(Failures, type("Peeking", (Echo,), {"learn": lambda self, _: self.read(Failures)}))
    with pytest.raises(RuntimeError, match="not in `learn`"):
        Folding(RUNS)


class Renamed(Struct):
    total: int = 0


class NextFailures(Learner[Renamed]):
    name = "failures"
    upcasts = (lambda state: {"total": state["runs"]},)


def test_an_upgrade_upcasts_state_and_a_new_learner_starts_empty(register):
    register(Failures)
    saved = dump_agent(Folding(RUNS).fleet["a"])
    register(NextFailures, type("New", (Failures,), {"name": "new"}))
    agent = load_agent(saved)
    assert [learner.state for learner in agent.learners.values()] == [Renamed(10), Count(0)]
    register(Failures)
    for unreadable in (dump_agent(agent), saved[:-5], b""):
        with pytest.raises(UnreadableState):
            load_agent(unreadable)


class Everything(Struct):
    table: NDArray[np.float32]
    packed: array
    queue: deque[Count]
    counts: Counter[str]
    statistics: tuple[stats.Mean, stats.Var, stats.EWMean, stats.EWMean]


def test_state_comes_back_bit_for_bit():
    statistics = stats.Mean(), stats.Var(), stats.EWMean(0.1), stats.EWMean(0.1)
    for statistic, values in zip(statistics, ([0.1, 0.7], [0.1, 0.7, 0.3], [0.0], []), strict=True):
        for value in values:
            statistic.update(value)
    state = Everything(np.eye(2, dtype=np.float32), array("Q", [7]), deque([Count(1)], 3), Counter("aab"), statistics)
    loaded = decode_state(encode_state(state), Everything)
    for statistic in (*state.statistics, *loaded.statistics):
        statistic.update(5.0)
    assert [it.get() for it in loaded.statistics] == [it.get() for it in state.statistics]
    assert repr(loaded) == repr(state)


class Noted(Struct):
    status: Literal["open"]
    notes: dict[str, deque[tuple[str, int]]]


def test_rewriting_text_reaches_keys_and_spares_fixed_words():
    rewritten = with_text(Noted("open", {"open": deque([("open", 1)])}), str.upper)
    assert rewritten == Noted("open", {"OPEN": deque([("OPEN", 1)])})
