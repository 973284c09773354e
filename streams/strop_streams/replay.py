"""Folds the log again, and compares the decisions with those recorded."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from strop_processors.fold import Fleet
from strop_schemas.decision import Decision
from strop_streams.log import Log

TOLERANCE = 1e-9


@dataclass
class Verdict:
    events: int = 0
    decisions: int = 0
    differences: list[str] = field(default_factory=list)


def agrees(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agrees(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agrees, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return bool(one == other)


def verify(log: Log, on_progress: Callable[[int], None]) -> Verdict:
    recorded: dict[tuple[str, int], Decision] = {}
    for decisions, _ in log.read_decisions({}):
        recorded.update(((decision.agent, decision.seq), decision) for decision in decisions)
    fleet, verdict = Fleet(), Verdict()
    for batch in log.read({}, log.ends()):
        fleet.fold(batch.events)
        verdict.events += len(batch.events)
        on_progress(verdict.events)
        for name in {event.agent for event in batch.events} & fleet.keys():
            for derived in fleet[name].take_decisions():
                if logged := recorded.pop((name, derived.seq), None):
                    verdict.decisions += 1
                    if logged != derived and not agrees(vars(logged), vars(derived)):
                        verdict.differences.append(f"agent {name}: decision {derived.seq} differs from the log's")
    verdict.differences += [f"agent {name}: the log does not lead to decision {seq}" for name, seq in recorded]
    return verdict
