"""One agent's state: a pure fold of its events."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, Self, TypeVar, cast

import msgspec
from msgspec import Struct
from pydantic import ValidationError

from strop_processors import erasure, registry, versions
from strop_processors.accepted import Accepted
from strop_processors.late_scores import Correction
from strop_processors.learner import Findings, Learner, Report
from strop_processors.recent_runs import WHOLE_RUNS
from strop_processors.record import Record
from strop_processors.runs import Runs
from strop_processors.state import memory_of, with_text
from strop_schemas.canonical import Canonical, canonical_event
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.event_table import Selection
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.erasure import ErasureStarted, RunsErased
from strop_schemas.events.policy import PolicySet
from strop_schemas.fields import cause_of
from strop_schemas.policy import DEFAULT_POLICY, Policy
from strop_schemas.rows.unjoined import UnjoinedRow
from strop_schemas.run import Run

SomeLearner = TypeVar("SomeLearner", bound=Learner[Any])

# In a decision's evidence: the events refused since the decision before. Later rules might accept them, and must not.
REFUSED_EVENTS = "refused_events"
MOST_REFUSED = 1_000

_EMPTY_AGENT_BYTES = 12_000
# What the learners usually hold for each of an agent's first runs. Measuring would cost as much as learning them.
_YOUNG_RUNS, _BYTES_A_YOUNG_RUN = 100, 1_600
_NO_EVENTS = Canonical(b"", (0,))
_DEFAULT_SETTINGS = DEFAULT_POLICY.model_dump(mode="json")


def decision_id(agent: str, place: int, kind: str, subject: str) -> str:
    return sha256(msgspec.json.encode([agent, place, kind, subject])).hexdigest()[:20]


class Agent:
    """Drops repeats, keeps the running hash and the policy, and hands each accepted event to the learners."""

    def __init__(self, name: str, policy: Policy = DEFAULT_POLICY) -> None:
        settings = policy.model_dump(mode="json", exclude_unset=True) if policy.model_fields_set else {}
        self._start(Record(name, settings=settings), {}, policy)
        self._report_policy()

    @classmethod
    def restored(cls, record: Record, learner_states: Mapping[type[Learner[Any]], Any]) -> Self:
        agent = cls.__new__(cls)
        known = {name: value for name, value in record.settings.items() if name in _DEFAULT_SETTINGS}
        agent._start(record, learner_states, Policy.model_validate(known) if known else DEFAULT_POLICY)
        if not record.place:
            agent._report_policy()
        return agent

    def _start(self, record: Record, learner_states: Mapping[type[Learner[Any]], Any], policy: Policy) -> None:
        self.record, self.name, self.policy = record, record.name, policy
        # How many events have been accepted. Within a batch: up to the one that a learner is at.
        self.place = record.place
        self.is_learning = False
        # The decisions of the present batch or event, each with its maker, before they are put in order.
        self._drafts: list[tuple[Learner[Any] | None, Decision]] = []
        self._runs: Runs | None = None
        self._batch: Selection | None = None
        self._learner: Learner[Any] | None = None
        self._settings = _DEFAULT_SETTINGS if policy is DEFAULT_POLICY else policy.model_dump(mode="json")
        self._decisions: list[Decision] = []
        self._reports: list[Report] = []
        self._measured_at = self._measured_bytes = 0
        self.learners: dict[type[Learner[Any]], Learner[Any]] = {}
        for kind in registry.LEARNERS:
            self.learners[kind] = kind(self, learner_states[kind] if kind in learner_states else kind.state_type())

    def learner(self, kind: type[SomeLearner]) -> SomeLearner:
        """For drivers and tests. A learner calls its own `read`."""
        return cast(SomeLearner, self.learners[kind])

    @property
    def seq(self) -> int:
        return self.record.seq

    @seq.setter
    def seq(self, seq: int) -> None:
        self.record.seq = seq

    @property
    def last_run_id(self) -> str | None:
        if self._runs is not None and (row := bisect_right(self._runs.places, self.place)):
            return self._runs.run(row - 1).run_id
        return self.record.last_run_id

    @property
    def timestamp(self) -> datetime | None:
        """Of the event at `place`, in UTC."""
        into_batch = self.place - self.record.place
        return self._batch.event(into_batch - 1).timestamp if self._batch and into_batch else self.record.timestamp

    @property
    def events_hash(self) -> bytes:
        return self.record.running_hash.digest()

    def history(self, count: int = WHOLE_RUNS) -> Iterator[tuple[Run, Findings]]:
        """Up to so many recent runs, newest first from the present place, with marks but without late scores."""
        recent = self.record.recent_runs
        found = len(recent.pattern_ids)
        for row in recent.rows_at(self.place)[::-1][:count]:
            pattern_id = recent.pattern_ids[row] if row < found else cast(Runs, self._runs).pattern_ids[row - found]
            yield recent.run(row), Findings(recent.places[row], pattern_id)

    def recent_run(self, run_id: str) -> Run | None:
        """With its marks and scores. Not for `learn` or `hear`."""
        run_place = self.record.place_of(run_id)
        return None if run_place is None else self.record.recent_runs.get(run_place, self.place)

    def learn(self, events: Selection) -> Accepted:
        """Fold runs and scores in order. The result leaves out the duplicates."""
        return self.learn_together([self], [events])[0]

    @staticmethod
    def learn_together(agents: Sequence["Agent"], batches: Sequence[Selection]) -> list[Accepted]:
        """As `learn` for each, but a learner at a time, so that its code stays in the processor's cache."""
        accepted = list(map(Agent._begin, agents, batches))
        busy = [agent for agent in agents if agent._runs is not None]
        for learners in zip(*(agent.learners.values() for agent in busy), strict=True):
            for agent, learner in zip(busy, learners, strict=True):
                agent._teach(learner)
        for agent in busy:
            agent._conclude()
        return accepted

    def handle(self, event: Event) -> int | None:
        """Fold any other event, and give its place; None for a duplicate. Raises BadEvent, having only noted that."""
        if self.record.has_seen(event):
            return None
        try:
            self.check(event)
        except BadEvent:
            if len(self.record.refused) < MOST_REFUSED:
                self.record.refused[self.mark_of(event)] = None
            raise
        place = self.count(event)
        if isinstance(event, PolicySet):
            self._set_policy(self._changed_policy(event), event)
        if isinstance(event, ErasureStarted | RunsErased):
            erasure.apply(self, event)
        self._tell(self.record.join_mark(event) if isinstance(event, RunMarked) else event)
        self._publish()
        return place

    def check(self, event: Event) -> None:
        """Raises BadEvent if the event makes no sense now. Changes nothing."""
        if isinstance(event, PolicySet):
            self._changed_policy(event)
        for learner in self.learners.values():
            learner.check(event)

    def count(self, event: Event) -> int:
        """Give an event its place and its part in the running hash, without telling the learners."""
        self.record.count(event)
        self.place = self.record.place
        return self.place

    def mark_of(self, event: Event) -> str:
        """Names this event at this place."""
        return self.record.running_hash.digest(canonical_event(event))[:8].hex()

    def decide(self, kind: str, subject: str, summary: str, evidence: Mapping[str, Any], **about: Any) -> Decision:
        """Emit a decision at the present place: at most one of a kind about a subject there.

        `about` may hold `slot`, `strategy`, `experiment`, `task` and `confidence`. `evidence` holds JSON values.
        The result has no `seq` or `events_hash` yet: those come once every learner has had the batch.
        """
        decision = Decision(
            decision_id=decision_id(self.name, self.place, kind, subject),
            agent=self.name,
            seq=0,
            place=self.place,
            kind=kind,
            subject=subject,
            summary=summary,
            run_id=self.last_run_id,
            timestamp=self.timestamp,
            # Through JSON, so that it shares nothing with the learner and equals what the log gives back.
            evidence=_as_json(evidence) | {"policy": self._settings, "rules_version": versions.RULES_VERSION},
            **about,
        )
        self._drafts.append((self._learner, decision))
        return decision

    def announce(self) -> None:
        """Finish the decisions that a driver has just made, outside any event."""
        self._tell(None)
        self._publish()

    def report(self, kind: str, key: str, body: Struct | Mapping[str, Any] | None) -> None:
        """Emit a row now, such as a point of history. Rows of current state come from `Learner.reports`."""
        self._reports.append(Report(kind, key, body))

    def take_decisions(self) -> list[Decision]:
        decisions, self._decisions = self._decisions, []
        return decisions

    def take_reports(self) -> list[Report]:
        """The last version of each row that changed. No rows until an event is accepted: the name may be misspelt."""
        if not self.place:
            return []
        reports, self._reports = self._reports, []
        for learner in self.learners.values():
            reports.extend(learner.reports())
        if self.record.unjoined.has_row:
            reports.append(Report(UnjoinedRow.KIND, "", self.record.unjoined.row()))
        return list({report[:2]: report for report in reports}.values())

    def standing(self) -> dict[str, Any]:
        """What decisions have put in force, as JSON values by topic."""
        return _as_json({topic: it for learner in self.learners.values() for topic, it in learner.standing().items()})

    def rewrite_text(self, change: Callable[[str], str]) -> None:
        """Change every string that the agent holds, but its name and settings. Learners are made anew on the result."""
        reports = [Report(kind, change(key), with_text(body, change)) for kind, key, body in self.take_reports()]
        record = self.record
        recent = record.recent_runs
        recent.rewrite(self.place, lambda run: with_text(run, change))
        record.last_run_id, record.unjoined = with_text((record.last_run_id, record.unjoined), change)
        recent.scores = with_text(recent.scores, change)
        self._remake_learners({kind: with_text(it.state, change) for kind, it in self.learners.items()}, reports)

    def restart_learners(self, rules_versions: range) -> None:
        """Keep of each learner's state only what these changes of rules left as it was."""
        states = {kind: learner.state for kind, learner in self.learners.items()}
        changes = [(kind, kept) for kind in states for it, kept in kind.restarts.items() if it in rules_versions]
        for kind, kept in changes:
            states[kind] = kind.state_type(**{name: getattr(states[kind], name) for name in kept})
        if changes:
            self._remake_learners(states, self.take_reports())

    def footprint(self) -> int:
        """Roughly the bytes that it holds. The learners are measured again whenever the events have doubled."""
        record = self.record
        if len(record.recent_runs.places) == self.place < _YOUNG_RUNS:
            self._measured_bytes = _BYTES_A_YOUNG_RUN * self.place
        elif self.place >= 2 * self._measured_at:
            self._measured_at = self.place
            self._measured_bytes = sum(memory_of(learner.state) for learner in self.learners.values())
        remembered = record.recent_runs.footprint() + 350 * len(record.unjoined.waiting)
        remembered += sum(ids.footprint() for ids in record.id_indexes().values())
        return int(_EMPTY_AGENT_BYTES + self._measured_bytes + remembered)

    def _remake_learners(self, states: Mapping[type[Learner[Any]], Any], reports: list[Report]) -> None:
        decisions, drafts = self._decisions, self._drafts
        self._start(self.record, states, self.policy)
        self._reports, self._decisions, self._drafts = reports, decisions, drafts

    def _begin(self, events: Selection) -> Accepted:
        """The learners have yet to write its findings."""
        batch = self.record.admit(events)
        places = range(self.place + 1, self.place + 1 + len(batch.events))
        run_places = places if len(batch.runs) == len(places) else batch.run_places.tolist()
        runs = Runs(self, batch.runs.runs(), batch.runs.canonical, run_places, batch.scores)
        if places:
            self._runs, self._batch, self.is_learning = runs, batch.events, True
        return Accepted(self.name, batch.events.indexes, places, runs.pattern_ids, runs.causes)

    def _teach(self, learner: Learner[Any]) -> None:
        """It takes the whole batch, cut only at the decisions that it hears."""
        runs, first, last = cast(Runs, self._runs), self.record.place + 1, self.record.place + len(self._batch or ())
        self._learner, start = learner, first
        for decision in self._heard_by(learner):
            if decision.place >= start:
                learner.learn(runs.between(start, decision.place))
            self.place, start = decision.place, decision.place + 1
            learner.hear(decision)
        if start <= last:
            learner.learn(runs if start == first else runs.between(start, last))

    def _conclude(self) -> None:
        record, runs, batch = self.record, cast(Runs, self._runs), cast(Selection, self._batch)
        self.is_learning, self._learner, self.place = False, None, record.place + len(batch)
        self._publish(batch.canonical)
        record.last_run_id, record.timestamp, record.place = self.last_run_id, self.timestamp, self.place
        self._runs = self._batch = None
        record.recent_runs.pattern_ids += runs.pattern_ids.tolist()
        record.recent_runs.trim(self.place)

    def _tell(self, event: Event | Correction | None) -> None:
        for learner in self.learners.values():
            self._learner, heard = learner, self._heard_by(learner)
            if event is not None:
                learner.handle(event)
            self.is_learning = True
            for decision in heard:
                learner.hear(decision)
            self.is_learning = False
        self._learner = None

    def _heard_by(self, learner: Learner[Any]) -> list[Decision]:
        if not self._drafts:
            return []
        heard = [draft for draft in self._drafts if draft[1].kind in learner.hears]
        for maker, decision in heard:
            if maker and type(maker) not in learner.needs:
                raise TypeError(f"{learner.name} hears {decision.kind}, so it `needs` {maker.name}")
        return sorted((decision for _, decision in heard), key=lambda decision: decision.place)

    def _publish(self, unhashed: Canonical = _NO_EVENTS) -> None:
        """Number the drafts in order of place, and hash the events after `record.place` up to each."""
        record, hashed = self.record, 0
        drafts, self._drafts = self._drafts, []
        for _, draft in sorted(drafts, key=lambda it: it[1].place):
            record.running_hash.add(unhashed.between(hashed, hashed := draft.place - record.place))
            evidence = draft.evidence | {"events_hash": self.events_hash.hex()}
            if record.refused:
                evidence[REFUSED_EVENTS], record.refused = list(record.refused), {}
            record.seq += 1
            self._decisions.append(draft.model_copy(update={"seq": record.seq, "evidence": evidence}))
        record.running_hash.add(unhashed.between(hashed, len(unhashed.bounds)))

    def _changed_policy(self, event: PolicySet) -> Policy:
        try:
            return Policy.model_validate(self._settings | event.changes)
        except ValidationError as error:
            raise BadEvent(cause_of(error)) from None

    def _report_policy(self) -> None:
        self.report("policy", "", self._settings)

    def _set_policy(self, policy: Policy, event: PolicySet) -> None:
        before, self.policy, self._settings = self._settings, policy, policy.model_dump(mode="json")
        self.record.settings |= {name: self._settings[name] for name in event.changes}
        self._report_policy()
        if changed := sorted(name for name in event.changes if before[name] != self._settings[name]):
            summary = "Policy changed: " + ", ".join(f"{name} = {self._settings[name]}" for name in changed)
            evidence = {"by": event.by, "before": {name: before[name] for name in changed}}
            self.decide("policy_changed", "policy", summary, evidence)


def _as_json(fields: Mapping[str, Any]) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(fields), type=dict)
