"""Erasure and retention in the middle of a history with events of every type."""

import json
import random
import re
from datetime import UTC, datetime

import pytest

from strop_schemas.events import EVENT_TYPES
from strop_schemas.json_codec import parse_fields
from strop_streams.deletion.retention import prune
from strop_streams.store import open_store
from tests.support.mixed_events import MixedEvents
from tests.support.stores import contents, places_holding

CUSTOMER = "Müller & Söhne"
PRIVATE = ("müller", "söhne", "ottoline", "marmaduke", "请联系张伟")


def history(seed):
    rng, kinds = random.Random(seed), sorted(EVENT_TYPES.keys() - {"erasure_started", "runs_erased"})
    events = MixedEvents(seed)
    for step in ["policy_set", "experiment_started", *rng.choices(["runs"] * len(kinds) + kinds, k=60)]:
        events.add(step)
    return [of_customer(event) if event.get("task") in ("task-0", "task-1") else event for event in events.events]


def of_customer(event):
    event = event | {"task": event["task"].replace("task", "ottoline")}
    if "type" in event:
        return event
    error = f"PermissionError: 请联系张伟 Marmaduke42 of {CUSTOMER} may not read /home/marmaduke/{event['run_id']}.txt"
    event["context"] = event.get("context", {}) | {"customer": CUSTOMER}
    return event if event["success"] else event | {"error": error, "failed_steps": [{"tool": "read", "error": error}]}


def learn(events):
    with open_store() as store:
        store.log.append([parse_fields(event) for event in events])
        store.learn()
        return contents(store.query)


@pytest.mark.parametrize("seed", [1])
def test_erasing_leaves_no_word_and_no_strategy_changed(strop, embedded_home, seed):
    events = history(seed)
    learn(events[: (middle := len(events) * 2 // 3)])
    strategies = [state["standing"]["strategies"] for state in strop.json("replay")]
    strop.output("erase", "--context", f"customer={CUSTOMER}", "--yes")
    assert places_holding(embedded_home, *PRIVATE) == {}
    assert [state["standing"]["strategies"] for state in strop.json("replay")] == strategies

    later = [event for event in events[middle:] if not re.search("ottoline", json.dumps(event))]
    learned = learn(later)
    strop.output("replay", "--verify")
    strop.output("rebuild")
    assert learn([]) == learned


@pytest.mark.parametrize("seed", [2])
def test_retention_changes_no_later_decision(strop, monkeypatch, tmp_path, seed):
    events = history(seed)
    for part in (events[: len(events) // 2], events[len(events) // 2 :]):
        pruned = learn(part)
        with open_store() as store:
            prune(store, datetime.now(UTC))
            store.rebuild()
    monkeypatch.setenv("STROP_HOME", str(tmp_path / "whole"))
    assert pruned | {"runs": None} == learn(events) | {"runs": None}
