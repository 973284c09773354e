import pytest
from msgspec import Struct

from strop_processors import registry
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner
from strop_schemas.errors import BadEvent
from tests.support.folding import Folding

PASS = {"success": True}
AUTO_APPLY = {"type": "policy_set", "auto_apply": True}


class Seen(Struct):
    scores: list[float | None] = []
    corrections: list[tuple[bool, bool, float | None]] = []
    heard: list[str] = []


class Witness(Learner[Seen]):
    name = "witness"
    hears = ("policy_changed",)

    def learn(self, runs):
        for _, item in runs.in_order():
            if isinstance(item, Correction):
                self.handle(item)
            else:
                self.state.scores.append(item.score)

    def check(self, event):
        if event.type == "tick":
            raise BadEvent("no ticks here")

    def handle(self, event):
        if isinstance(event, Correction):
            self.state.corrections.append((event.before.success, event.after.success, event.after.score))

    def hear(self, decision):
        self.state.heard.append(decision.kind)


@pytest.fixture
def witnessed(monkeypatch):
    monkeypatch.setattr(registry, "LEARNERS", (Witness,))
    return lambda *events: Folding(events).fleet["a"].learner(Witness)


def events_hash(*events):
    return Folding(events).fleet["a"].events_hash


def test_duplicates_and_rejects_do_not_advance_the_hash(witnessed):
    run, tick = PASS | {"run_id": "r"}, {"type": "tick", "timestamp": "2026-01-01T00:00:00Z"}
    agent = witnessed(run, run, tick).agent
    assert (agent.place, agent.events_hash) == (1, events_hash(run))


def test_the_hash_ignores_spelling_but_not_content_or_order():
    run = PASS | {"run_id": "r", "timestamp": "2026-01-01T10:00:00Z", "duration_ms": 5, "context": {"x": "1", "y": "2"}}
    respelled = run | {"timestamp": "2026-01-01T12:00:00+02:00", "duration_ms": 5.0, "context": {"y": 2, "x": 1}}
    other = PASS | {"run_id": "s"}
    assert events_hash(run) == events_hash(respelled) != events_hash(run | {"duration_ms": 6})
    assert events_hash(run, other) != events_hash(other, run)


def test_a_score_joins_its_run_whichever_comes_first(witnessed):
    def score(run_id):
        return {"type": "run_scored", "run_id": run_id, "score": 0.5}

    witness = witnessed(score("early"), PASS | {"run_id": "early"}, PASS | {"run_id": "late"}, score("late"))
    assert (witness.state.scores, witness.state.corrections) == ([0.5, None], [(True, True, 0.5)])


def test_a_second_mark_starts_from_the_first(witnessed):
    marks = [{"type": "run_marked", "run_id": "1", "mark": mark} for mark in ("false-pass", "false-fail")]
    assert witnessed(PASS, *marks).state.corrections == [(True, False, None), (False, True, None)]


def test_a_policy_change_is_a_decision_with_its_evidence(witnessed):
    assert witnessed(AUTO_APPLY, AUTO_APPLY).state.heard == ["policy_changed"]
    (decision,) = Folding([PASS, AUTO_APPLY | {"by": "ops"}]).decisions
    assert (decision.seq, decision.place, decision.run_id) == (1, 2, "1")
    assert decision.evidence["policy"]["auto_apply"] is True
    assert (decision.evidence["by"], decision.evidence["before"]) == ("ops", {"auto_apply": False})
