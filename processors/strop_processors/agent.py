"""One agent's state: a pure fold of its events."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache
from hashlib import sha256
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace
from pydantic import ValidationError

from strop_processors import registry, versions
from strop_processors.digests import DIGEST_BYTES, as_numbers, digests_of
from strop_processors.learner import Findings, Learner, Report
from strop_processors.recent_runs import WHOLE_RUNS, RecentRuns, newest
from strop_processors.run_ids import RunIds
from strop_processors.running_hash import RunningHash
from strop_schemas.canonical import canonical_event, canonical_run
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.policy import PolicySet
from strop_schemas.fields import cause_of
from strop_schemas.policy import DEFAULT_POLICY, Policy
from strop_schemas.run import Run

SomeLearner = TypeVar("SomeLearner", bound=Learner)

# In a decision's evidence: the events refused since the decision before. Later rules might accept them, and must not.
REFUSED_EVENTS = "refused_events"
MOST_REFUSED = 1_000

_EMPTY_AGENT_BYTES = 12_000
_DEFAULT_SETTINGS = DEFAULT_POLICY.model_dump(mode="json")


def decision_id(agent: str, place: int, kind: str, subject: str) -> str:
    return sha256(msgspec.json.encode([agent, place, kind, subject])).hexdigest()[:20]


@cache
def _overriding(kinds: tuple[Any, ...], *hooks: str) -> list[type[Learner]]:
    return [kind for kind in kinds if any(getattr(kind, hook) is not getattr(Learner, hook) for hook in hooks)]


class Agent:
    """Drops repeats, keeps the running hash and the policy, and hands each accepted event to the learners."""

    def __init__(self, name: str, policy: Policy = DEFAULT_POLICY) -> None:
        self.name = name
        self.place = 0
        self.seq = 0
        self._running_hash = RunningHash()
        self.policy = policy
        self.last_run_id: str | None = None
        self.timestamp: datetime | None = None
        self._recent_runs = RecentRuns()
        # Of the runs being learned: those that are not yet in the hash and the recent runs, and the last one's place.
        self._unrecorded: tuple[bytes, list[bytes]] = b"", []
        self._last_place = 0
        self.run_ids = RunIds()
        self._settings = _DEFAULT_SETTINGS if policy is DEFAULT_POLICY else policy.model_dump(mode="json")
        self._refused: dict[str, None] = {}
        self._event_ids: dict[str, None] = {}
        self._early_scores: dict[str, float] = {}
        self._unheard: deque[Decision] | None = None
        self._decisions: list[Decision] = []
        self._reports: list[Report] = [Report("policy", "", self._settings)]
        self.learners: dict[type[Learner], Learner] = {}
        for kind in registry.LEARNERS:
            self.learners[kind] = kind(self)
        self.bind_hooks()

    def learner(self, kind: type[SomeLearner]) -> SomeLearner:
        return cast(SomeLearner, self.learners[kind])

    @property
    def events_hash(self) -> bytes:
        self._record_runs()
        return self._running_hash.digest()

    @property
    def recent_runs(self) -> RecentRuns:
        self._record_runs()
        return self._recent_runs

    def learn(self, runs: Sequence[Run]) -> Sequence[Findings | None]:
        """Fold runs in order; None for each duplicate."""
        ids = digests_of([run.run_id for run in runs])
        if not (repeats := set(self.run_ids.admit(as_numbers(ids)))):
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
            if len(self._refused) < MOST_REFUSED:
                self._refused[self.mark_of(event)] = None
            raise
        findings = self.count(event)
        if isinstance(event, PolicySet):
            self._set_policy(self._changed_policy(event), event)
        elif isinstance(event, RunMarked | RunScored):
            self._correct(event)
        for handle in self._hooks("handle"):
            handle(event)
        self.announce()
        return findings

    def has_seen(self, event: Event) -> bool:
        return event.event_id in self._event_ids

    def check(self, event: Event) -> None:
        """Raises BadEvent if the event makes no sense now. Changes nothing."""
        if isinstance(event, PolicySet):
            self._changed_policy(event)
        for check in self._hooks("check"):
            check(event)

    def count(self, event: Event) -> Findings:
        """Give an event its place and its part in the running hash, without telling the learners."""
        if event.event_id:
            self._event_ids[event.event_id] = None
            if len(self._event_ids) > 2 * WHOLE_RUNS:
                self._event_ids = newest(self._event_ids, WHOLE_RUNS)
        self._running_hash.add([canonical_event(event)])
        self.place += 1
        self.timestamp = event.timestamp
        return Findings(self.place)

    def mark_of(self, event: Event) -> str:
        """Names this event at this place."""
        return self._running_hash.digest(canonical_event(event))[:8].hex()

    def decide(self, kind: str, subject: str, summary: str, evidence: Mapping[str, Any], **about: Any) -> Decision:
        """Emit a decision: at most one of a kind about a subject per event.

        `about` may hold `slot`, `strategy`, `experiment`, `task` and `confidence`. `evidence` holds JSON values.
        """
        self.seq += 1
        if self._refused:
            evidence, self._refused = {**evidence, REFUSED_EVENTS: list(self._refused)}, {}
        decision = Decision(
            decision_id=decision_id(self.name, self.place, kind, subject),
            agent=self.name,
            seq=self.seq,
            place=self.place,
            kind=kind,
            subject=subject,
            summary=summary,
            run_id=self.last_run_id,
            timestamp=self.timestamp,
            # Through JSON, so that it shares nothing with the learner and equals what the log gives back.
            evidence=msgspec.json.decode(msgspec.json.encode(evidence))
            | {
                "policy": self._settings,
                "rules_version": versions.RULES_VERSION,
                "events_hash": self.events_hash.hex(),
            },
            **about,
        )
        self._decisions.append(decision)
        if self._unheard is None:
            self._unheard = deque()
        self._unheard.append(decision)
        return decision

    def announce(self) -> None:
        """Let every learner hear the decisions just made."""
        while self._unheard:
            decision = self._unheard.popleft()
            for hear in self._hear_hooks:
                hear(decision)
        self._unheard = None

    def report(self, kind: str, key: str, body: Mapping[str, Any] | None) -> None:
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
        for changed in self._hooks("reports"):
            reports.extend(changed())
        return list({report[:2]: report for report in reports}.values())

    def standing(self) -> dict[str, Any]:
        """What decisions have put in force, as JSON values by topic."""
        topics = {topic: value for standing in self._hooks("standing") for topic, value in standing().items()}
        return msgspec.json.decode(msgspec.json.encode(topics), type=dict)

    def footprint(self) -> int:
        held = sum(learner.footprint() for learner in self.learners.values())
        remembered = self.recent_runs.footprint() + self.run_ids.footprint() + 130 * len(self._event_ids)
        return _EMPTY_AGENT_BYTES + held + remembered

    def bind_hooks(self) -> None:
        """Look the frequent hooks up once. A snapshot holds no bound methods, so loading one calls this again."""
        kinds: tuple[Any, ...] = tuple(self.learners)
        watching = [self.learners[kind] for kind in _overriding(kinds, "skim", "learn")]
        self._run_hooks = [(learner.skim, learner.learn) for learner in watching]
        self._success_hooks, self._failure_hooks = self._hooks("learn_success"), self._hooks("learn_failure")
        self._hear_hooks = self._hooks("hear")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.endswith("_hooks")}

    def _hooks(self, name: str) -> list[Callable[..., Any]]:
        kinds: tuple[Any, ...] = tuple(self.learners)
        return [getattr(self.learners[kind], name) for kind in _overriding(kinds, name)]

    def _learn_new(self, runs: Sequence[Run], ids: bytes) -> list[Findings]:
        self._unrecorded, self._last_place = (ids, list(map(canonical_run, runs))), self.place + len(runs)
        all_findings = list(map(Findings, range(self.place + 1, self._last_place + 1)))
        scores = self._early_scores
        if scores:
            runs = [replace(run, score=scores[run.run_id]) if run.run_id in scores else run for run in runs]
        hooks = [learn for skim, learn in self._run_hooks if not skim(runs)]
        success_hooks, failure_hooks = self._success_hooks + hooks, self._failure_hooks + hooks
        for run, findings in zip(runs, all_findings, strict=True):
            self.place = findings.place
            self.last_run_id = run.run_id
            self.timestamp = run.timestamp
            if scores and scores.pop(run.run_id, None) is not None:
                self.recent_runs.amend(run)
            for hook in success_hooks if run.success else failure_hooks:
                hook(run, findings)
            if self._unheard:
                self.announce()
        self._record_runs()
        return all_findings

    def _record_runs(self) -> None:
        """Bring the hash and the recent runs up to the present place. Many runs at once cost a fraction of each."""
        ids, runs = self._unrecorded
        if runs and (due := len(runs) - (self._last_place - self.place)):
            self._unrecorded, runs = (ids[due * DIGEST_BYTES :], runs[due:]), runs[:due]
            self._running_hash.add(runs)
            self._recent_runs.remember(ids[: due * DIGEST_BYTES], runs)

    def _changed_policy(self, event: PolicySet) -> Policy:
        try:
            return Policy.model_validate(self._settings | event.changes)
        except ValidationError as error:
            raise BadEvent(cause_of(error)) from None

    def _set_policy(self, policy: Policy, event: PolicySet) -> None:
        before, self.policy, self._settings = self._settings, policy, policy.model_dump(mode="json")
        self.report("policy", "", self._settings)
        if changed := sorted(name for name in event.changes if before[name] != self._settings[name]):
            summary = "Policy changed: " + ", ".join(f"{name} = {self._settings[name]}" for name in changed)
            evidence = {"by": event.by, "before": {name: before[name] for name in changed}}
            self.decide("policy_changed", "policy", summary, evidence)

    def _correct(self, event: RunMarked | RunScored) -> None:
        before = self.recent_runs.get(event.run_id)
        if isinstance(event, RunMarked):
            before = before or (event.run.to_run() if event.run else None)
            after = before and replace(before, success=event.success)
        else:
            after = before and replace(before, score=event.score)
        if before and after:
            self.recent_runs.amend(after)
            for correct in self._hooks("correct"):
                correct(before, after, event)
        elif isinstance(event, RunScored):
            self._early_scores[event.run_id] = event.score
            if len(self._early_scores) > 2 * WHOLE_RUNS:
                self._early_scores = newest(self._early_scores, WHOLE_RUNS)
