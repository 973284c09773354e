"""One agent's state: a pure fold of its events."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from itertools import islice
from typing import Any, Self, TypeVar, cast

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace
from pydantic import ValidationError

from strop_processors import legacy, registry, versions
from strop_processors.digests import DIGEST_BYTES, as_numbers, digests_of
from strop_processors.learner import Findings, Learner, Report
from strop_processors.recent_runs import WHOLE_RUNS, RecentRuns, newest
from strop_processors.run_ids import RunIds
from strop_processors.running_hash import RunningHash
from strop_processors.runs import Correction, Runs
from strop_processors.state import encode_state, with_text
from strop_schemas.canonical import canonical_event, canonical_run, from_canonical
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.policy import PolicySet
from strop_schemas.fields import cause_of
from strop_schemas.policy import DEFAULT_POLICY, Policy
from strop_schemas.run import Run

SomeLearner = TypeVar("SomeLearner", bound=Learner[Any])
Timed = TypeVar("Timed", Run, Event)

# In a decision's evidence: the events refused since the decision before. Later rules might accept them, and must not.
REFUSED_EVENTS = "refused_events"
MOST_REFUSED = 1_000

_EMPTY_AGENT_BYTES = 12_000
# Objects in memory, over their encoded size.
_MEMORY_A_BYTE = 4
_DEFAULT_SETTINGS = DEFAULT_POLICY.model_dump(mode="json")


def decision_id(agent: str, place: int, kind: str, subject: str) -> str:
    return sha256(msgspec.json.encode([agent, place, kind, subject])).hexdigest()[:20]


class AgentState(Struct):
    name: str
    # The policy's settings, where they are not the defaults.
    settings: dict[str, Any] = {}
    place: int = 0
    seq: int = 0
    last_run_id: str | None = None
    timestamp: datetime | None = None
    running_hash: RunningHash = field(default_factory=RunningHash)
    recent_runs: RecentRuns = field(default_factory=RecentRuns)
    run_ids: RunIds = field(default_factory=RunIds)
    refused: dict[str, None] = {}
    event_ids: dict[str, None] = {}
    # By run and by name: the scores that came before their run.
    early_scores: dict[str, dict[str | None, float]] = {}


class Agent:
    """Drops repeats, keeps the running hash and the policy, and hands each accepted event to the learners."""

    def __init__(self, name: str, policy: Policy = DEFAULT_POLICY) -> None:
        self._start(AgentState(name), {}, policy)
        self._note_policy(policy)

    @classmethod
    def restored(cls, state: AgentState, learner_states: Mapping[type[Learner[Any]], Any]) -> Self:
        agent = cls.__new__(cls)
        known = {name: value for name, value in state.settings.items() if name in _DEFAULT_SETTINGS}
        agent._start(state, learner_states, Policy.model_validate(known) if known else DEFAULT_POLICY)
        return agent

    def _start(self, state: AgentState, learner_states: Mapping[type[Learner[Any]], Any], policy: Policy) -> None:
        self.state, self.name, self.policy = state, state.name, policy
        # How many events have been accepted. Within a batch: up to the one that a learner is at.
        self.place = state.place
        self.is_learning = False
        # The decisions of the present batch or event, each with its maker, before they are put in order.
        self.drafts: list[tuple[Learner[Any] | None, Decision]] = []
        self._runs: Runs | None = None
        self._unrecorded: tuple[bytes, list[bytes], int] = b"", [], 0
        self._learner: Learner[Any] | None = None
        self._settings = _DEFAULT_SETTINGS if policy is DEFAULT_POLICY else policy.model_dump(mode="json")
        self._decisions: list[Decision] = []
        self._reports: list[Report] = []
        self._measured_at = self._measured_bytes = 0
        self.learners: dict[type[Learner[Any]], Learner[Any]] = {}
        for kind in registry.LEARNERS:
            if kind.state_type is None:
                self.learners[kind] = kind(self)
            else:
                self.learners[kind] = kind(self, learner_states[kind] if kind in learner_states else kind.state_type())
        self.stages: list[Learner[Any]] = legacy.stages(self)  # type: ignore[no-untyped-call]

    def learner(self, kind: type[SomeLearner]) -> SomeLearner:
        """For drivers and tests. A learner calls its own `read`."""
        return cast(SomeLearner, self.learners[kind])

    @property
    def seq(self) -> int:
        return self.state.seq

    @seq.setter
    def seq(self, seq: int) -> None:
        self.state.seq = seq

    @property
    def last_run_id(self) -> str | None:
        run = self._latest_run()
        return self.state.last_run_id if run is None else run.run_id

    @property
    def timestamp(self) -> datetime | None:
        """Of the event at `place`, in UTC."""
        run = self._latest_run()
        return self.state.timestamp if run is None else run.timestamp

    @property
    def events_hash(self) -> bytes:
        return self.state.running_hash.digest()

    @property
    def recent_runs(self) -> RecentRuns:
        """Not for `learn` or `hear`, where it may be further on."""
        ids, runs, first_place = self._unrecorded
        if runs and (due := self.place + 1 - first_place) > 0:
            self._unrecorded = ids[due * DIGEST_BYTES :], runs[due:], first_place + due
            self.state.recent_runs.remember(
                ids[: due * DIGEST_BYTES],
                runs[:due],
                range(first_place, first_place + due),
                self._pattern_ids[first_place - self._first : first_place - self._first + due].tolist(),
            )
        return self.state.recent_runs

    def history(self, count: int = WHOLE_RUNS) -> Iterator[tuple[Run, Findings]]:
        """Up to so many recent runs, newest first from the present place, each with its place and pattern."""
        runs, recent = self._runs, self.state.recent_runs
        rows = range(bisect_right(runs.places, self.place))[::-1][:count] if runs else ()
        for row in rows:
            assert runs
            yield runs.rows[row], Findings(runs.places[row], runs.pattern_ids[row])
        for row in islice(range(bisect_right(recent.places, self.state.place))[::-1], count - len(rows)):
            yield from_canonical(recent.encoded[row]), Findings(recent.places[row], recent.pattern_ids[row])

    def learn(self, runs: Sequence[Run]) -> Sequence[Findings | None]:
        """Fold runs in order; None for each duplicate."""
        ids = digests_of([run.run_id for run in runs])
        if not (repeats := set(self.state.run_ids.admit(as_numbers(ids)))):
            return self._learn_new(runs, ids)
        new = [run for index, run in enumerate(runs) if index not in repeats]
        found = iter(self._learn_new(new, digests_of([run.run_id for run in new])) if new else ())
        return [None if index in repeats else next(found) for index in range(len(runs))]

    def handle(self, event: Event) -> Findings | None:
        """Fold any other event; None if it is a duplicate. Raises BadEvent, having only noted the refusal."""
        if self.has_seen(event):
            return None
        try:
            self.check(event)
        except BadEvent:
            if len(self.state.refused) < MOST_REFUSED:
                self.state.refused[self.mark_of(event)] = None
            raise
        findings, event = self.count(event), _in_utc(event)
        if isinstance(event, PolicySet):
            self._set_policy(self._changed_policy(event), event)
        if not isinstance(event, RunMarked | RunScored):
            self._tell(event)
        elif correction := self._correct(event):
            if isinstance(event, RunScored):
                self._teach(Runs(self, [], [], [correction]))
            else:
                self._tell(correction)
        self._publish([])
        return findings

    def has_seen(self, event: Event) -> bool:
        return event.event_id in self.state.event_ids

    def check(self, event: Event) -> None:
        """Raises BadEvent if the event makes no sense now. Changes nothing."""
        if isinstance(event, PolicySet):
            self._changed_policy(event)
        if not isinstance(event, RunScored):
            for learner in self.learners.values():
                learner.check(event)

    def count(self, event: Event) -> Findings:
        """Give an event its place and its part in the running hash, without telling the learners."""
        state = self.state
        if event.event_id:
            state.event_ids[event.event_id] = None
            if len(state.event_ids) > 2 * WHOLE_RUNS:
                state.event_ids = newest(state.event_ids, WHOLE_RUNS)
        state.running_hash.add([canonical_event(event)])
        self.place = state.place = state.place + 1
        state.timestamp = _in_utc(event).timestamp
        return Findings(self.place)

    def mark_of(self, event: Event) -> str:
        """Names this event at this place."""
        return self.state.running_hash.digest(canonical_event(event))[:8].hex()

    def decide(self, kind: str, subject: str, summary: str, evidence: Mapping[str, Any], **about: Any) -> Decision:
        """Emit a decision at the present place: at most one of a kind about a subject there.

        `about` may hold `slot`, `strategy`, `experiment`, `task` and `confidence`. `evidence` holds JSON values.
        The result has no `seq` or `events_hash` yet: those come once every learner has had the batch.
        """
        is_legacy = isinstance(self._learner, legacy.Legacy)
        decision = Decision(
            decision_id=decision_id(self.name, self.place, kind, subject),
            agent=self.name,
            seq=self.seq + len(self.drafts) + 1 if is_legacy else 0,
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
        self.drafts.append((self._learner, decision))
        return decision

    def announce(self) -> None:
        """Finish the decisions that a driver has just made, outside any event."""
        self._tell(None)
        self._publish([])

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
        return list({report[:2]: report for report in reports}.values())

    def standing(self) -> dict[str, Any]:
        """What decisions have put in force, as JSON values by topic."""
        return _as_json({topic: it for learner in self.learners.values() for topic, it in learner.standing().items()})

    def rewrite_text(self, change: Callable[[str], str]) -> None:
        """Change every string that the agent holds, but its name and settings. Learners are made anew on the result."""
        reports = [Report(kind, change(key), with_text(body, change)) for kind, key, body in self.take_reports()]
        state, decisions, drafts = self.state, self._decisions, self.drafts
        recent = state.recent_runs
        recent.encoded = [canonical_run(with_text(from_canonical(run), change)) for run in recent.encoded]
        state.last_run_id, state.early_scores = with_text((state.last_run_id, state.early_scores), change)
        self._start(state, {kind: with_text(it.state, change) for kind, it in self.learners.items()}, self.policy)
        self._reports, self._decisions, self.drafts = reports, decisions, drafts

    def footprint(self) -> int:
        """Roughly the bytes that it holds. The learners are measured again whenever the events have doubled."""
        if self.place >= 2 * self._measured_at:
            self._measured_at = self.place
            self._measured_bytes = sum(len(encode_state(learner.state)) for learner in self.learners.values())
        state = self.state
        held = sum(it.footprint() for it in self.learners.values() if it.state_type is None)  # type: ignore[attr-defined]
        remembered = state.recent_runs.footprint() + state.run_ids.footprint() + 130 * len(state.event_ids)
        return int(_EMPTY_AGENT_BYTES + _MEMORY_A_BYTE * self._measured_bytes + held + remembered)

    def _latest_run(self) -> Run | None:
        if (runs := self._runs) is None or not (row := bisect_right(runs.places, self.place)):
            return None
        return runs.rows[row - 1]

    def _learn_new(self, rows: Sequence[Run], ids: bytes) -> list[Findings]:
        state, encoded = self.state, list(map(canonical_run, rows))
        places = range(state.place + 1, state.place + 1 + len(rows))
        if any(run.timestamp is not None and run.timestamp.tzinfo is not UTC for run in rows):
            rows = list(map(_in_utc, rows))
        remembered = encoded
        if state.early_scores:
            rows = list(map(self._with_early_scores, rows))
            remembered = list(map(canonical_run, rows))
        self._unrecorded = ids, remembered, places[0]
        self._runs = runs = Runs(self, rows, places, [])
        self._pattern_ids, self._first = runs.pattern_ids, places[0]
        self._teach(runs)
        self._runs = None
        self._publish(encoded)
        self.place = state.place = places[-1]
        state.last_run_id, state.timestamp = rows[-1].run_id, rows[-1].timestamp
        _ = self.recent_runs
        return list(map(Findings, places, runs.pattern_ids.tolist(), runs.causes.tolist()))

    def _teach(self, runs: Runs) -> None:
        """Each learner in turn takes the whole batch, cut only at the decisions that it hears."""
        self.is_learning = True
        first = runs.places[0] if len(runs) else self.place
        last = runs.places[-1] if len(runs) else self.place
        for learner in self.stages:
            self._learner, start = learner, first
            for decision in self._heard_by(learner):
                if decision.place >= start:
                    learner.learn(runs.between(start, decision.place))
                self.place, start = decision.place, decision.place + 1
                learner.hear(decision)
            if start <= last:
                learner.learn(runs if start == first else runs.between(start, last))
        self.is_learning, self._learner, self.place = False, None, last

    def _tell(self, event: Event | Correction | None) -> None:
        for learner in self.stages:
            self._learner, heard = learner, self._heard_by(learner)
            if event is not None:
                learner.handle(event)
            self.is_learning = True
            for decision in heard:
                learner.hear(decision)
            self.is_learning = False
        self._learner = None

    def _heard_by(self, learner: Learner[Any]) -> list[Decision]:
        if not self.drafts:
            return []
        heard = [draft for draft in self.drafts if draft[1].kind in learner.hears]
        for maker, decision in heard:
            if maker and maker.state_type and learner.state_type and type(maker) not in learner.needs:
                raise TypeError(f"{learner.name} hears {decision.kind}, so it `needs` {maker.name}")
        return sorted((decision for _, decision in heard), key=lambda decision: decision.place)

    def _publish(self, unhashed: Sequence[bytes]) -> None:
        """Number the drafts in order of place, and hash the events after `state.place` up to each."""
        state, hashed = self.state, 0
        drafts, self.drafts = self.drafts, []
        for _, draft in sorted(drafts, key=lambda it: it[1].place):
            state.running_hash.add(unhashed[hashed : (hashed := draft.place - state.place)])
            evidence = draft.evidence | {"events_hash": self.events_hash.hex()}
            if state.refused:
                evidence[REFUSED_EVENTS], state.refused = list(state.refused), {}
            state.seq += 1
            self._decisions.append(draft.model_copy(update={"seq": state.seq, "evidence": evidence}))
        state.running_hash.add(unhashed[hashed:])

    def _changed_policy(self, event: PolicySet) -> Policy:
        try:
            return Policy.model_validate(self._settings | event.changes)
        except ValidationError as error:
            raise BadEvent(cause_of(error)) from None

    def _note_policy(self, policy: Policy) -> None:
        if policy is not DEFAULT_POLICY:
            self.policy, self._settings = policy, policy.model_dump(mode="json")
            self.state.settings = {name: it for name, it in self._settings.items() if it != _DEFAULT_SETTINGS[name]}
        self.report("policy", "", self._settings)

    def _set_policy(self, policy: Policy, event: PolicySet) -> None:
        before = self._settings
        self._note_policy(policy)
        if changed := sorted(name for name in event.changes if before[name] != self._settings[name]):
            summary = "Policy changed: " + ", ".join(f"{name} = {self._settings[name]}" for name in changed)
            evidence = {"by": event.by, "before": {name: before[name] for name in changed}}
            self.decide("policy_changed", "policy", summary, evidence)

    def _with_early_scores(self, run: Run) -> Run:
        for name, score in self.state.early_scores.pop(run.run_id, {}).items():
            run = _scored(run, name, score)
        return run

    def _correct(self, event: RunMarked | RunScored) -> Correction | None:
        state, before = self.state, self.recent_runs.get(event.run_id)
        if isinstance(event, RunMarked):
            before = before or (_in_utc(event.run.to_run()) if event.run else None)
            after = before and replace(before, success=event.success)
        else:
            after = before and _scored(before, event.name, event.score)
        if before and after:
            self.recent_runs.amend(after)
            return Correction(event, self.place, self.recent_runs.place_of(event.run_id), before, after)
        if isinstance(event, RunScored):
            state.early_scores.setdefault(event.run_id, {})[event.name] = event.score
            if len(state.early_scores) > 2 * WHOLE_RUNS:
                state.early_scores = newest(state.early_scores, WHOLE_RUNS)
        return None


def _scored(run: Run, name: str | None, score: float) -> Run:
    return replace(run, score=score) if name is None else replace(run, scores=(run.scores or {}) | {name: score})


def _in_utc(event: Timed) -> Timed:
    """A snapshot and Avro keep the instant and lose the zone, so learners never see one."""
    if event.timestamp is None or event.timestamp.tzinfo is UTC:
        return event
    moment = event.timestamp.astimezone(UTC)
    return (
        replace(event, timestamp=moment) if isinstance(event, Run) else event.model_copy(update={"timestamp": moment})
    )


def _as_json(fields: Mapping[str, Any]) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(fields), type=dict)
