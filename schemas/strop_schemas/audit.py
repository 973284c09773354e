"""What an audit answers."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

MOMENTS = "a time such as 2026-05-01T10:00Z, a decision's id or its start, `start` or `now`"


@dataclass
class Finding:
    """Something that does not hold. `first` and `last` bracket it, as far as the evidence allows."""

    about: Literal["record", "event", "decision", "checkpoint", "tables"]
    text: str
    agent: str | None = None
    seq: int | None = None
    decision_id: str | None = None
    first: str | None = None
    last: str | None = None


@dataclass
class Verification:
    verified: bool = False
    events: int = 0
    decisions: int = 0
    # Of those, how many older rules made. They are checked by their running hash, not derived.
    under_older_rules: int = 0
    # Of those, how many come before a checkpoint. They are checked by its seal, not derived.
    sealed: int = 0
    # Derived from events that no worker has learned yet.
    not_made_yet: int = 0
    # Only the first for each agent: all that follows it is in doubt.
    findings: list[Finding] = field(default_factory=list)
    agents_in_doubt: int = 0
    tables_checked: bool = False


@dataclass
class State:
    agent: str
    events: int
    decisions: int
    last_run_id: str | None
    timestamp: datetime | None
    events_hash: str
    # By topic: `policy`, and what the learners have put in force, such as `strategies` and `quarantines`.
    standing: dict[str, Any]


@dataclass
class Change:
    """One entry of one topic. None means that it was not there; a name in a list has the value True."""

    agent: str
    topic: str
    name: str
    before: Any
    after: Any


@dataclass
class Point:
    """Where in an agent's events a decision fell."""

    place: int
    run_id: str | None
    kind: str
    summary: str


@dataclass
class Difference:
    change: Literal["new", "dropped", "earlier", "later"]
    recorded: Point | None
    replayed: Point | None
    # It rests on runs that agents would not have made under this policy.
    is_speculative: bool


@dataclass
class PolicyEffect:
    """One agent's decisions under another policy, against the record."""

    agent: str
    same: int
    differences: list[Difference]
    # The first decision, of either history, after which agents would have been steered differently.
    parts_at: Point | None
    # The policy was tried only on the events after these, which a checkpoint has replaced.
    sealed_events: int = 0


def entries(topic: Any) -> dict[str, Any]:
    """A topic of `State.standing` by name, whichever form its learner gave it."""
    if isinstance(topic, list):
        return {it if isinstance(it, str) else json.dumps(it, separators=(",", ":")): True for it in topic}
    return topic if isinstance(topic, dict) else {} if topic is None else {"": topic}
