"""Takes an agent through the part of its history that older rules decided on."""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from strop_processors import versions
from strop_processors.accepted import Outcomes
from strop_processors.agent import REFUSED_EVENTS, Agent, decision_id
from strop_processors.first_rules import RecentIds
from strop_processors.fold import handle_one, stretches
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent, StropError
from strop_schemas.event_table import Selection
from strop_schemas.events import Event

RULES_CHANGED = "rules_changed"


class CannotAdopt(StropError):
    """The earlier decisions are not as any release wrote them."""


class Adoption:
    """The learners fold in silence up to the change of rules, and then put in force what the earlier decisions left.

    `earlier` holds the decisions of older rules, then this release's `rules_changed` if that is on record. If it is
    not, the rules change at the last of them, or at once for an agent whose snapshot is past it. So an upgrade carries
    on from the snapshot, and a replay comes to the same state: see `Learner.restarts`.

    It holds nothing that the agent and those decisions do not, so a new one can carry on at any event.
    """

    def __init__(self, agent: Agent, earlier: Sequence[Decision]) -> None:
        self._agent, self._earlier = agent, earlier
        self._passed = bisect_right(earlier, agent.seq, key=attrgetter("seq"))
        self._next = self._upcoming()
        if self._next and not agent.place:
            first = self._next.evidence.get("before" if self._next.kind == RULES_CHANGED else "rules_version")
            agent.record.rules_version = first if isinstance(first, int) else 1
        # Each earlier decision as it is passed, restated with what the log shows there; then the new ones.
        self.decisions: list[Decision] = []

    @property
    def is_over(self) -> bool:
        return self._agent.record.rules_version >= versions.RULES_VERSION

    def catch_up(self) -> None:
        """Pass the earlier decisions up to the agent's place, and take over if there are no more."""
        agent = self._agent
        while self._next and self._next.place <= agent.place:
            if self._next.kind == RULES_CHANGED:
                if (version := self._next.evidence["rules_version"]) == versions.RULES_VERSION:
                    self._next = None
                    break
                self._change_rules(version)
                agent.take_decisions()
            self.decisions.append(self._restated(self._next))
            agent.seq, self._passed = self._next.seq, self._passed + 1
            self._next = self._upcoming()
        if self._next is None and not self.is_over:
            self._change_rules(versions.RULES_VERSION)

    def fold(self, events: Selection, outcomes: Outcomes) -> None:
        agent, record = self._agent, self._agent.record
        for is_batch, stretch in stretches(events):
            done = 0
            while done < len(stretch):
                if record.rules_version == 1 and record.first_rules_ids is None:
                    record.first_rules_ids = RecentIds()
                seq, room = agent.seq, max(1, self._next.place - agent.place) if self._next else len(stretch)
                taken = stretch[done : (done := done + room)]
                if is_batch:
                    outcomes.accepted.append(agent.learn(taken))
                else:
                    handle_one(taken, self._handle_as_then, outcomes)
                if self._next:
                    agent.take_decisions()
                    agent.seq = seq
                    self.catch_up()

    def adopt(self) -> None:
        """Put in force what the decisions passed so far left standing, in the learners whose rules have changed."""
        since = self._agent.record.rules_version
        try:
            for learner in self._agent.learners.values():
                if since == 1 or max(learner.restarts, default=0) > since:
                    learner.adopt(_Head(self._earlier, self._passed))
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            name, seq = self._agent.name, self._agent.seq
            raise CannotAdopt(f"decisions 1 to {seq} of agent {name!r} are damaged or incomplete: {error!r}") from error

    def _upcoming(self) -> Decision | None:
        return self._earlier[self._passed] if self._passed < len(self._earlier) else None

    def _handle_as_then(self, event: Event) -> int | None:
        """Accepts just what the rules of the time accepted, so that places and hashes stay as recorded."""
        agent = self._agent
        if self._next is None or agent.record.has_seen(event):
            return agent.handle(event)
        refused = self._next.evidence.get(REFUSED_EVENTS)
        if isinstance(refused, list) and agent.mark_of(event) in refused:
            agent.check(event)
            raise BadEvent(f"the rules in force at the time refused this {event.type}")
        if not self._passes_check(event):
            # Such as the approval of a proposal that only the older rules made.
            self.adopt()
            if not self._passes_check(event):
                return agent.count(event)
        return agent.handle(event)

    def _passes_check(self, event: Event) -> bool:
        try:
            self._agent.check(event)
        except BadEvent:
            return False
        return True

    def _restated(self, decision: Decision) -> Decision:
        agent = self._agent
        shown = {
            "decision_id": decision_id(agent.name, agent.place, decision.kind, decision.subject),
            "place": agent.place,
            "run_id": agent.last_run_id,
            "timestamp": agent.timestamp,
            "evidence": decision.evidence | {"events_hash": agent.events_hash.hex()},
        }
        return decision.model_copy(update=shown)

    def _change_rules(self, version: int) -> None:
        agent, before = self._agent, self._agent.record.rules_version
        agent.restart_learners(range(before + 1, version + 1))
        self.adopt()
        agent.record.rules_version, agent.record.first_rules_ids = version, None
        summary = f"The rules changed from version {before} to {version}; earlier decisions stand"
        sealed = seal(_Head(self._earlier, self._passed))
        agent.decide(
            RULES_CHANGED,
            str(version),
            summary,
            {"before": before, "standing": agent.standing(), "earlier_hash": sealed},
        )
        agent.announce()


def seal(decisions: Sequence[Decision]) -> str:
    """A hash of decisions that can no longer be derived. It ignores how JSON tools spell numbers and order keys."""
    digest = sha256()
    for decision in decisions:
        fields = json.loads(msgspec.json.encode(vars(decision)), parse_int=float)
        digest.update(json.dumps(fields, sort_keys=True).encode())
    return digest.hexdigest()


class _Head(Sequence[Decision]):
    """The first decisions of a sequence that may be too long to copy."""

    def __init__(self, decisions: Sequence[Decision], count: int) -> None:
        self._decisions, self._count = decisions, count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Decision]:
        return islice(self._decisions, self._count)

    def __getitem__(self, index: Any) -> Any:
        chosen = range(self._count)[index]
        return [self._decisions[it] for it in chosen] if isinstance(chosen, range) else self._decisions[chosen]
