"""Keeps each task's history, and decides when a task is flaky and when it no longer is."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from xxhash import xxh32_intdigest

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import Evidence, gather
from strop_processors.flaky.history import (
    BROKEN,
    BUG,
    ENVIRONMENT,
    FAILING,
    FLAKY,
    ID_BITS,
    KINDS,
    OUTCOME_BITS,
    PASSED,
    RANDOM,
    STABLE,
    TIMING,
    TaskHistory,
    setup_of,
    stamp_of,
)
from strop_processors.flaky.judge import Judge
from strop_processors.flaky.task import Task
from strop_processors.flaky.tasks import Tasks
from strop_processors.learner import Findings, Learner, Report
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.flaky import TaskLabelled
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

FLAKE_CAUSE, ENVIRONMENT_CAUSE = "flake", "environment"
_KIND_OF_CAUSE: dict[str | None, int] = {
    "timeout": TIMING,
    ENVIRONMENT_CAUSE: ENVIRONMENT,
    "configuration": ENVIRONMENT,
}
_OUTCOME_OF_MARK = {"false-fail": PASSED, "false-pass": RANDOM, "confirmed-bug": BUG}
# A failure that took this many times as long as a recent pass was probably waiting for something.
_SLOW = 3
_JUDGING_SETTINGS = {"flaky_confidence", "flaky_model_confidence", "flaky_window", "broken_runs"}


class Flaky(Learner):
    """A run costs one lookup and one append. Its history is examined only when that run could change the verdict."""

    __slots__ = ("judge", "latest", "revision", "stamp", "tasks")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.tasks = Tasks()
        self.judge = Judge()
        # The task of the run being learned, for the learners that follow.
        self.latest: Task | None = None
        self.revision: str | None = None
        self.stamp = 0

    def learn_success(self, run: Run, findings: Findings) -> None:
        history = self._record(run, PASSED)
        if history is not None and len(history.runs) > history.due:
            history.passed_ms = run.duration_ms
            self._examine(history)

    def learn_failure(self, run: Run, findings: Findings) -> None:
        kind = _KIND_OF_CAUSE.get(findings.cause, RANDOM)
        if (history := self._record(run, kind)) is None:
            return
        if kind == RANDOM and history.passed_ms and (run.duration_ms or 0) > _SLOW * history.passed_ms:
            history.runs[-1] += TIMING - RANDOM
        if self._failure_matters(history):
            self._examine(history)
        # "environment" says more than "flake", and is no more the code's fault.
        if history.verdict == FLAKY and findings.cause != ENVIRONMENT_CAUSE:
            findings.cause = FLAKE_CAUSE

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        if not isinstance(event, RunMarked) or (task := self.tasks.find(before.task or "")) is None:
            return
        if (history := task.history_under(setup_of(before))) is None:
            return
        evidence = gather(history)
        if history.amend(before.run_id, before.revision, _OUTCOME_OF_MARK[event.mark]):
            if not before.success and event.mark != "false-pass":
                self.judge.learn(evidence, event.mark == "false-fail", self.agent)
            self._reconsider(self.tasks.by_name.values() if self.judge.appoint(self.agent) else [task])

    def handle(self, event: Event) -> None:
        if isinstance(event, TaskLabelled) and (evidence := self._labelled_evidence(event)):
            self.judge.learn(evidence, event.flaky, self.agent)
        elif not isinstance(event, PolicySet):
            return
        if self.judge.appoint(self.agent) or (isinstance(event, PolicySet) and _JUDGING_SETTINGS & set(event.changes)):
            self._reconsider(self.tasks.by_name.values())

    def adopt(self, decisions: Sequence[Decision]) -> None:
        latest = {it.subject: it.kind for it in decisions if it.kind in ("flaky_detected", "flaky_cleared")}
        for task in self.tasks.by_name.values():
            task.flagged = latest.get(task.name) == "flaky_detected"

    def reports(self) -> Iterable[Report]:
        return self.tasks.reports()

    def footprint(self) -> int:
        return 900 * self.tasks.histories + 300 * len(self.tasks.newcomers)

    def _record(self, run: Run, outcome: int) -> TaskHistory | None:
        if (name := run.task) is None:
            self.latest = None
            return None
        if run.revision != self.revision:
            self.revision, self.stamp = run.revision, stamp_of(run.revision)
        entry = self.stamp + outcome + (xxh32_intdigest(run.run_id.encode()) & ID_BITS)
        setup = run.strategy if run.other_slots is None else setup_of(run)
        self.latest = task = self.tasks.by_name.get(name) or self.tasks.find(name)
        if task is None and outcome == PASSED:
            self.tasks.welcome(name, setup, entry, run.duration_ms)
            return None
        history = None if task is None else task.history
        while history is not None and history.setup != setup:
            history = history.sibling
        if history is None:
            self.latest = task = self.tasks.add(name, setup)
            history = task.history
            history.passed_ms = None if outcome else run.duration_ms
        history.runs.append(entry)
        return history

    def _failure_matters(self, history: TaskHistory) -> bool:
        runs, policy = history.runs, self.agent.policy
        if history.settled:
            return (
                len(runs) > history.due
                or (runs[-2] & OUTCOME_BITS != PASSED and rules.is_broken(history, policy))
                or (len(runs) % 8 == 0 and history.likely_kind() != history.kind)
            )
        history.due = 0
        return len(runs) > (policy.flaky_window * 3 // 2 if history.verdict == BROKEN else 1)

    def _examine(self, history: TaskHistory) -> None:
        assert self.latest is not None
        self._assess(self.latest, history, afresh=False)
        self._announce(self.latest, history)

    def _reconsider(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            for history in task.histories():
                self._assess(task, history, afresh=True)
            self._announce(task, max(task.histories(), key=lambda it: (it.verdict == FLAKY, it.listed)))

    def _assess(self, task: Task, history: TaskHistory, afresh: bool) -> None:
        """A flaky task stays so down to half the policy's confidence, unless it is judged `afresh`."""
        policy = self.agent.policy
        history.trim(policy.flaky_window)
        if not (history.listed or history.failures):
            history.verdict = STABLE
            return
        before = history.verdict, history.confidence, history.kind
        evidence = gather(history)
        history.confidence = round(self.judge.confidence(evidence), 2)
        leeway = 2 if history.verdict == FLAKY and not afresh else 1
        flaky = history.confidence * leeway >= self.judge.threshold(policy)
        history.verdict = rules.verdict(history, evidence, flaky, policy)
        history.kind = history.likely_kind()
        history.settled = history.verdict == FLAKY and history.confidence >= rules.MOST_CONFIDENCE
        # Where revisions interleave, the pass that contradicts a failure may come a few runs after it.
        if not history.settled and any(history.outcomes[-3 if evidence.has_revisions else -1 :]):
            history.due = 0
        if history.listed or history.verdict not in (STABLE, FAILING):
            if not history.listed or before != (history.verdict, history.confidence, history.kind):
                self.tasks.changed[task.name, history.setup] = history
            history.listed = True

    def _announce(self, task: Task, history: TaskHistory) -> None:
        if (history.verdict == FLAKY) == task.flagged or (
            task.flagged and any(other.verdict == FLAKY for other in task.histories())
        ):
            return
        task.flagged, evidence = not task.flagged, gather(history)
        facts = evidence._asdict() | {
            "flip_rate": evidence.flip_rate,
            "strip": history.strip,
            "verdict": history.verdict,
            "kind": KINDS[history.kind],
            "judge": self.judge.name,
        }
        news = FLAKY if task.flagged else f"{history.verdict}, no longer flaky"
        summary = f"{task.name} is {news}: it failed {history.failures} of its last {len(history.runs)} runs"
        about = {"task": task.name, "strategy": history.strategy, "confidence": history.confidence}
        self.agent.decide("flaky_detected" if task.flagged else "flaky_cleared", task.name, summary, facts, **about)

    def _labelled_evidence(self, label: TaskLabelled) -> Evidence | None:
        if label.history:
            revisions = label.revisions or ([label.revision] * len(label.history) if label.revision else None)
            return gather(TaskHistory.of(label.history, revisions, self.agent.policy.flaky_window))
        task = self.tasks.by_name.get(label.task)
        meant = [gather(it) for it in task.histories() if label.strategy in (None, it.strategy)] if task else []
        return max(meant, key=lambda evidence: evidence.flips, default=None)
