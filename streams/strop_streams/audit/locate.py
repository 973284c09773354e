"""Says what is wrong with an agent whose decisions do not follow from its events, and where.

Each decision carries the running hash of the events before it. Where the log still gives that hash, the events are
intact and a decision is at fault. Otherwise the change lies between two decisions.
"""

import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from strop_processors import versions
from strop_processors.learner import Findings
from strop_processors.running_hash import RunningHash
from strop_schemas.canonical import canonical_event, canonical_run
from strop_schemas.decision import Decision
from strop_schemas.events import AnyEvent
from strop_schemas.run import Run
from strop_streams.audit.history import Finding, History, Position
from strop_streams.audit.replay import Audit, Replay
from strop_streams.ledger import agrees

_LATER_DECISIONS = 20
_NOWHERE = (sys.maxsize, 0)


@dataclass
class Suspect:
    """An agent's first seq at which the record and the replay part, with what the replay made there."""

    agent: str
    seq: int
    derived: Decision | None
    # The places between which its events changed, once that is known.
    places: range | None = None


def accepted_events(audit: Audit, agents: Collection[str]) -> Iterator[list[tuple[AnyEvent, int, Position]]]:
    """The agents' accepted events a batch at a time, each with its place and its position."""
    with Replay(audit) as replay:
        for batch, _ in audit.history.batches():
            own = [(it, at) for it, at in zip(batch.events, batch.offsets, strict=True) if it.agent in agents]
            outcomes, _ = replay.fold([event for event, _ in own])
            yield [
                (event, outcome.place, (batch.partition, offset))
                for (event, offset), outcome in zip(own, outcomes, strict=True)
                if isinstance(outcome, Findings)
            ]


def locate(audit: Audit, suspects: Sequence[Suspect]) -> list[tuple[Suspect, Finding]]:
    """In the order of the log."""
    traces = {suspect.agent: _Trace(suspect, audit.history) for suspect in suspects}
    for accepted in accepted_events(audit, traces) if traces else ():
        for event, place, position in accepted:
            traces[event.agent].add(event, place, position)
    return [(trace.suspect, trace.finding()) for trace in sorted(traces.values(), key=_Trace.position)]


def differences(recorded: Any, derived: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The fields that differ, by dotted name."""
    if isinstance(recorded, dict) and isinstance(derived, dict):
        for key in recorded | derived:
            if (key in recorded) != (key in derived) or not agrees(recorded[key], derived[key]):
                yield from differences(recorded.get(key), derived.get(key), f"{path}.{key}" if path else key)
    else:
        yield path, recorded, derived


def brief(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:59] + "…"


class _Trace:
    """What the log shows at the places that one suspect's decisions name."""

    def __init__(self, suspect: Suspect, history: History) -> None:
        self.suspect, self._history = suspect, history
        before = history.ledger.get(suspect.agent, suspect.seq - 1)
        self._start = before.place + 1 if before else 1
        self._later = list(islice(history.ledger.of(suspect.agent, suspect.seq), _LATER_DECISIONS))
        self._wanted = {self._start, *(it.place for it in [*self._later, suspect.derived] if it)}
        self._hashes: dict[int, str] = {}
        self._positions: dict[int, Position] = {}
        self._hash, self._place, self._position = RunningHash(), 0, _NOWHERE

    def add(self, event: AnyEvent, place: int, position: Position) -> None:
        self._hash.add([canonical_run(event) if isinstance(event, Run) else canonical_event(event)])
        self._place, self._position = place, position
        if place in self._wanted:
            self._hashes[place], self._positions[place] = self._hash.digest().hex(), position

    def position(self) -> Position:
        decision = self._later[0] if self._later else self.suspect.derived
        return self._positions.get(decision.place if decision else 0, self._position)

    def finding(self) -> Finding:
        later, derived = self._later, self.suspect.derived
        hashes = {it.evidence.get("events_hash") == self._hashes.get(it.place, "") for it in later}
        same_hash = later and derived and later[0].evidence.get("events_hash") == derived.evidence["events_hash"]
        if later and True not in hashes and not same_hash and later[0].place >= self._start:
            return self._about_events(later[0])
        recorded = later[0] if later and later[0].seq == self.suspect.seq else None
        known = recorded or derived
        where = self._name(self._positions.get(known.place)) if known else None
        text = f"decision {self.suspect.seq} of agent {self.suspect.agent!r} {self._fault(recorded, derived)}"
        text += f" (its event: {where})" if where else ""
        decision_id = known.decision_id if known else None
        return Finding("decision", text, self.suspect.agent, self.suspect.seq, decision_id, where, where)

    def _fault(self, recorded: Decision | None, derived: Decision | None) -> str:
        if recorded is None:
            what = f": the log leads to {derived.kind} {derived.decision_id}" if derived else ""
            return f"is missing{what}" + ("" if self._later else ", unless events since the decision before changed")
        rules = recorded.evidence.get("rules_version")
        if type(rules) is int and rules > versions.RULES_VERSION:
            return f"claims rules version {rules}, and this Strop knows {versions.RULES_VERSION}: upgrade to check it"
        if derived is None or (derived.decision_id != recorded.decision_id and derived.place != recorded.place):
            return f"is forged or out of order: the log does not lead to {recorded.kind} {recorded.decision_id} there"
        changed = list(differences(vars(recorded), vars(derived)))
        if [name for name, _, _ in changed] == ["evidence.earlier_hash"]:
            return "seals the decisions of older rules, and one of those was changed since"
        fields = [f"{name} is {brief(one)}, and the log gives {brief(other)}" for name, one, other in changed[:3]]
        return f"({recorded.decision_id}) was changed or forged: " + "; ".join(fields)

    def _about_events(self, recorded: Decision) -> Finding:
        agent, start, end = self.suspect.agent, self._start, recorded.place
        self.suspect.places = range(start, end + 1)
        first, last = self._name(self._positions.get(start)), self._name(self._positions.get(end, self._position))
        if start == end:
            span = f"event {start:,} of agent {agent!r}" + (f" ({first})" if first else "")
        else:
            span = f"events {start:,} to {end:,} of agent {agent!r}" + (f" ({first} to {last})" if first else "")
        decision = f"decision {recorded.seq} ({recorded.decision_id})"
        if self._place < end:
            text = f"{span}: the log holds only {self._place:,}, so events are missing or {decision} is forged"
        else:
            text = f"{span}: an event was changed, removed, added or moved, since the hash in {decision} differs"
            text += "" if len(self._later) > 1 else ", unless that decision was changed or forged"
        return Finding("event", text, agent, recorded.seq, recorded.decision_id, first, last if first else None)

    def _name(self, position: Position | None) -> str | None:
        return self._history.name(position) if position and position != _NOWHERE else None
