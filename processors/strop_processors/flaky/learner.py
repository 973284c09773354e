"""Keeps each task's history, and decides when a task is flaky and when it no longer is."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from xxhash import xxh32_intdigest

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import Evidence, gather
from strop_processors.flaky.histories import Histories, Setup, setup_of, strategy_of
from strop_processors.flaky.history import (
    BROKEN,
    BUG,
    ENVIRONMENT,
    FAILING,
    FLAKY,
    KINDS,
    PASSED,
    RANDOM,
    STABLE,
    TIMING,
    History,
    stamp_of,
)
from strop_processors.flaky.judge import Judge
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
_KIND_OF_CAUSE = {"timeout": TIMING, ENVIRONMENT_CAUSE: ENVIRONMENT, "configuration": ENVIRONMENT}
_OUTCOME_OF_MARK = {"false-fail": PASSED, "false-pass": RANDOM, "confirmed-bug": BUG}
# A failure that took this many times as long as the last pass was probably waiting for something.
_SLOW = 3
_SETTLED_FAILURES = 8
_JUDGING_SETTINGS = {"flaky_confidence", "flaky_window", "broken_runs"}


class Flaky(Learner):
    """A run costs two appends. Its history is examined only when that run could change the verdict."""

    __slots__ = ("changed", "flagged", "histories", "judge", "revision", "stamp")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.histories = Histories()
        self.judge = Judge()
        # Tasks for which `flaky_detected` stands.
        self.flagged: dict[str, None] = {}
        self.changed: dict[tuple[Setup, str], History | None] = {}
        self.revision: str | None = None
        self.stamp = 0

    def learn(self, run: Run, findings: Findings) -> None:
        if run.success and (task := run.task) is not None:
            history = self._record(run, task, PASSED)
            history.passed_ms = run.duration_ms
            if len(history.outcomes) > history.due:
                self._examine(setup_of(run), task, history)

    def learn_failure(self, run: Run, findings: Findings) -> None:
        if (task := run.task) is None:
            return
        kind = _KIND_OF_CAUSE.get(findings.cause or "", RANDOM)
        history = self._record(run, task, kind)
        if kind == RANDOM and history.passed_ms and (run.duration_ms or 0) > _SLOW * history.passed_ms:
            history.outcomes[-1] = kind = TIMING
        if self._failure_matters(history, kind):
            self._examine(setup_of(run), task, history)
        # "environment" says more than "flake", and is no more the code's fault.
        if history.verdict == FLAKY and findings.cause != ENVIRONMENT_CAUSE:
            findings.cause = FLAKE_CAUSE

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        setup, task = setup_of(before), before.task
        if not isinstance(event, RunMarked) or task is None or (history := self.histories.get(setup, task)) is None:
            return
        evidence = gather(history)
        if history.amend(before.run_id, before.revision, _OUTCOME_OF_MARK[event.mark]):
            self._examine(setup, task, history, afresh=True)
            if not before.success and event.mark != "false-pass":
                self.judge.learn(evidence, event.mark == "false-fail", self.agent)

    def handle(self, event: Event) -> None:
        if isinstance(event, TaskLabelled):
            if evidence := self._labelled_evidence(event):
                self.judge.learn(evidence, event.flaky, self.agent)
        elif not isinstance(event, PolicySet | RunMarked):
            return
        if self.judge.appoint(self.agent) or (isinstance(event, PolicySet) and _JUDGING_SETTINGS & set(event.changes)):
            for setup, task, history in self.histories:
                if history.failures:
                    self._examine(setup, task, history, afresh=True)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        self.flagged = {}
        for decision in decisions:
            if decision.kind == "flaky_detected":
                self.flagged[decision.subject] = None
            elif decision.kind == "flaky_cleared":
                self.flagged.pop(decision.subject, None)

    def reports(self) -> Iterable[Report]:
        changed, self.changed = self.changed, {}
        for (setup, task), history in changed.items():
            key = msgspec.json.encode([task, setup]).decode()
            yield Report("flaky_task", key, None if history is None else _row(setup, task, history))

    def footprint(self) -> int:
        return 700 * self.histories.count + 1_500 * len(self.flagged)

    def _record(self, run: Run, task: str, outcome: int) -> History:
        try:
            history = self.histories.by_setup[run.strategy if run.other_slots is None else setup_of(run)].get(task)
        except KeyError:
            history = None
        if history is None:
            if self.histories.is_full():
                self._evict()
            history = self.histories.add(setup_of(run), task)
        if run.revision != self.revision:
            self.revision, self.stamp = run.revision, stamp_of(run.revision)
        history.outcomes.append(outcome)
        history.keys.append(self.stamp + xxh32_intdigest(run.run_id.encode()))
        return history

    def _failure_matters(self, history: History, kind: int) -> bool:
        outcomes = history.outcomes
        if history.settled:
            return (
                len(outcomes) > history.due
                or (outcomes[-2] != PASSED and rules.is_broken(history, self.agent.policy))
                or (kind != history.kind and 2 * outcomes.count(kind) > 3 * outcomes.count(history.kind))
            )
        history.due = 0
        if history.verdict == BROKEN:
            return len(outcomes) > history.capacity(self.agent.policy.flaky_window)
        return len(outcomes) > 1

    def _examine(self, setup: Setup, task: str, history: History, afresh: bool = False) -> None:
        """A flaky task stays so while any of its evidence is in the window, unless it is judged `afresh`."""
        policy = self.agent.policy
        history.trim(policy.flaky_window)
        history.due = history.capacity(policy.flaky_window)
        if not (history.listed or history.failures):
            history.verdict = STABLE
            return
        before = history.verdict, history.confidence, history.kind
        evidence = gather(history)
        history.confidence = round(self.judge.confidence(evidence), 2)
        still_flaky = history.verdict == FLAKY and evidence.hints_at_flakes and not afresh
        flaky = still_flaky or history.confidence >= policy.flaky_confidence
        history.verdict = rules.verdict(history, evidence, flaky, policy)
        history.kind = history.likely_kind()
        history.settled = history.verdict == FLAKY and (
            history.confidence >= rules.MOST_CONFIDENCE or evidence.failures >= _SETTLED_FAILURES
        )
        # Where revisions interleave, the pass that contradicts a failure may come a few runs after it.
        if not history.settled and any(history.outcomes[-4 if evidence.has_revisions else -1 :]):
            history.due = 0
        if history.listed or history.verdict not in (STABLE, FAILING):
            if not history.listed or before != (history.verdict, history.confidence, history.kind):
                self.changed[setup, task] = history
            history.listed = True
        if (history.verdict == FLAKY) != (task in self.flagged):
            self._announce(setup, task, history, evidence, was_flaky=before[0] == FLAKY)

    def _announce(self, setup: Setup, task: str, history: History, evidence: Evidence, was_flaky: bool) -> None:
        if history.verdict == FLAKY:
            self.flagged[task] = None
            kind, news = "flaky_detected", "flaky"
        elif was_flaky and not self._is_flaky(task):
            del self.flagged[task]
            kind, news = "flaky_cleared", f"{history.verdict}, no longer flaky"
        else:
            return
        facts = evidence._asdict() | {
            "flip_rate": evidence.flip_rate,
            "strip": history.strip,
            "verdict": history.verdict,
            "kind": KINDS[history.kind],
            "judge": self.judge.name,
        }
        summary = f"{task} is {news}: it failed {history.failures} of its last {len(history.outcomes)} runs"
        about = {"task": task, "strategy": strategy_of(setup), "confidence": history.confidence}
        self.agent.decide(kind, task, summary, facts, **about)

    def _is_flaky(self, task: str) -> bool:
        return any(history.verdict == FLAKY for _, history in self.histories.of_task(task))

    def _labelled_evidence(self, label: TaskLabelled) -> Evidence | None:
        if label.history:
            revisions = label.revisions or ([label.revision] * len(label.history) if label.revision else None)
            return gather(History.of(label.history, revisions, self.agent.policy.flaky_window))
        histories = self.histories.of_task(label.task)
        meant = [gather(history) for setup, history in histories if label.strategy in (None, strategy_of(setup))]
        return max(meant, key=lambda evidence: evidence.flips, default=None)

    def _evict(self) -> None:
        for setup, task, _ in self.histories.evict():
            self.changed[setup, task] = None
        remembered = {task for _, task, history in self.histories if history.listed}
        self.flagged = {task: None for task in self.flagged if task in remembered}


def _row(setup: Setup, task: str, history: History) -> dict[str, Any]:
    return {
        "task": task,
        "strategy": strategy_of(setup),
        "other_slots": setup[1:] if isinstance(setup, tuple) else (),
        "verdict": history.verdict,
        "confidence": history.confidence,
        "kind": KINDS[history.kind],
    }
