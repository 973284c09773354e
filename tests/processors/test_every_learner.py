"""What must hold for all learners together, whatever the events."""

import os
import random
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from strop_processors import id_index, recent_runs, registry
from strop_processors.snapshot import dump_agent
from strop_schemas.events import EVENT_TYPES
from tests.support.folding import Folding, assert_pure_fold
from tests.support.mixed_events import mixed_events

# An erasure is made by its command, and has tests of its own.
TYPES = sorted(EVENT_TYPES.keys() - {"erasure_started", "runs_erased"})
STEPS = ["runs"] * 12 + ["experiment_started", "policy_set", "tick", "run_marked", "repeat", *TYPES]
EXAMPLES = int(os.environ.get("STROP_TEST_EXAMPLES", "10"))


def history_of(seed, length):
    return mixed_events(seed, random.Random(seed).choices(STEPS, k=length))


def fingerprint():
    """Of one long history, with the order of every dict and list."""
    folding = history_of(1, 200).folding
    decisions = [decision.model_dump(mode="json") for decision in folding.decisions]
    return sha256(msgspec.json.encode([decisions, repr(folding.outcomes), sorted(folding.rows.items())])).hexdigest()


# Shrinking a seed finds nothing smaller, and takes minutes.
@settings(max_examples=EXAMPLES, phases=[Phase.explicit, Phase.generate])
@given(seed=st.integers(0, 2**32), length=st.integers(20, 150), shares=st.lists(st.floats(0, 1), max_size=4))
# A lesson's row once missed a change in its count of CI runs.
@example(seed=23, length=94, shares=[])
def test_batches_and_snapshots_change_nothing(seed, length, shares):
    history = history_of(seed, length)
    events = history.events
    cuts = [int(share * len(events)) for share in shares] + random.Random(seed).choices(range(len(events) + 1), k=4)
    whole = assert_pure_fold(events, cuts)
    # The history was itself folded a step at a time, with no snapshot.
    assert (history.folding.decisions, history.folding.rows) == (whole.decisions, whole.rows)


@pytest.mark.parametrize("seed", range(4))
def test_runs_one_at_a_time_give_the_same_where_memory_is_short(seed, monkeypatch):
    """What learners take in bulk, and forget at their bounds, must not depend on how many runs came together."""
    monkeypatch.setattr(recent_runs, "WHOLE_RUNS", 30)
    monkeypatch.setattr(recent_runs, "WHOLE_RUN_BYTES", 3_000 if seed % 2 else 2**20)
    monkeypatch.setattr(id_index, "FRESH_IDS", 7)
    monkeypatch.setattr(id_index, "BLOCK_IDS", 50)
    history, singly = history_of(seed, 100), Folding()
    for event in history.events:
        singly.feed([event])
    assert (singly.decisions, singly.rows) == (history.folding.decisions, history.folding.rows)
    for name, agent in singly.fleet.items():
        assert list(agent.history()) == list(history.folding.fleet[name].history())


def test_agents_that_learn_together_decide_as_each_does_alone():
    """Once the operators' events have passed, each agent's events are one stretch."""
    events = history_of(5, 100).events
    steering = [event for event in events if event.get("type") in ("policy_set", "experiment_started")][:4]
    reports = [{"run_id": str(n)} | it for n, it in enumerate(events) if it.get("type") in (None, "run_scored")]
    parts = {f"agent-{number}": reports[number * 40 :] for number in range(3)}
    together, alone = (Folding([it | {"agent": name} for name in parts for it in steering]) for _ in range(2))
    together.feed([it | {"agent": name} for name, own in parts.items() for it in own])
    for name, own in parts.items():
        alone.feed([it | {"agent": name} for it in own])
    assert (together.decisions, together.outcomes, together.rows) == (alone.decisions, alone.outcomes, alone.rows)
    assert {decision.agent for decision in together.decided("pattern_detected")} == parts.keys()


def test_the_histories_reach_every_event_type_and_the_main_decisions():
    accepted, kinds, outcomes = set(), set(), set()
    for history in (history_of(seed, 200) for seed in range(4)):
        pairs = zip(history.events, history.folding.outcomes, strict=True)
        accepted |= {event.get("type") for event, outcome in pairs if outcome and not isinstance(outcome, str)}
        kinds |= {decision.kind for decision in history.folding.decisions}
        outcomes |= set(map(type, history.folding.outcomes))
    assert accepted >= set(TYPES) - {"rejected"}
    assert kinds >= {"experiment_won", "strategy_applied", "strategy_rolled_back", "pattern_detected"}
    assert kinds >= {"flaky_detected", "task_quarantined", "convergence_changed", "recommendation_changed"}
    assert outcomes >= {str, type(None)}, "refusals and duplicates"


def test_hash_seeds_change_nothing():
    script = "from tests.processors.test_every_learner import fingerprint; print(fingerprint())"
    for seed in ("1", "2"):
        environment, root = os.environ | {"PYTHONHASHSEED": seed}, Path(__file__).parents[2]
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root, text=True)
        assert printed.strip() == fingerprint()


def test_any_order_that_the_registry_allows_decides_the_same(monkeypatch):
    history, rest, latest_first = history_of(2, 120), list(registry.LEARNERS), []
    while rest:
        latest_first.append(next(kind for kind in reversed(rest) if not set(kind.needs) & set(rest)))
        rest.remove(latest_first[-1])
    monkeypatch.setattr(registry, "LEARNERS", registry.in_order(*latest_first))
    reordered = Folding(history.events)

    def by_id(folding):
        return {it.decision_id: it.summary for it in folding.decisions}

    assert (by_id(reordered), reordered.rows) == (by_id(history.folding), history.folding.rows)


def test_learners_carry_on_once_their_text_is_rewritten():
    events = history_of(3, 120).events
    folding = Folding(events[:800])
    for agent in folding.fleet.values():
        agent.rewrite_text(lambda text: text.replace("task-1", "erased-1").replace("refused", "erased-2"))
        agent.record.running_hash.link()
        assert not re.search(b"task-1|connection refused", dump_agent(agent))
    assert len(folding.restart().feed(events[800:]).outcomes) == len(events)
