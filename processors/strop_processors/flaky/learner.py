"""Keeps each test's history, and decides when a test is flaky and when it no longer is."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, compress, count
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field, structs

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import Evidence, gather
from strop_processors.flaky.excuses import ENVIRONMENT_CAUSE
from strop_processors.flaky.history import (
    BUG,
    ENVIRONMENT,
    KINDS,
    PASSED,
    PLACE_MASK,
    RANDOM,
    TIMING,
    Excuse,
    Failure,
    TaskHistory,
    origin_of,
    other_slots_of,
    setup_of,
)
from strop_processors.flaky.model import FlakyModel
from strop_processors.flaky.quarantine import Quarantine, QuarantineState
from strop_processors.flaky.tasks import Task, Tasks
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.patterns.learner import Patterns
from strop_processors.runs import Runs
from strop_schemas.builds import REPORT_KEY, job_of, signature_of
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked
from strop_schemas.events.cycles import Tick
from strop_schemas.events.flaky import QuarantineReleased, TaskLabelled
from strop_schemas.events.policy import PolicySet
from strop_schemas.rows.flaky import FlakyModelRow, Judge
from strop_schemas.run import BUILD_KEY, CI_SOURCE, Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

FLAKE_CAUSE = "flake"
_KIND_OF_CAUSE = {"timeout": TIMING, ENVIRONMENT_CAUSE: ENVIRONMENT, "configuration": ENVIRONMENT}
_OUTCOME_OF_MARK = {"false-fail": PASSED, "false-pass": RANDOM, "confirmed-bug": BUG}
# A failure that took this many times as long as a recent pass was probably waiting for something.
_SLOW = 3
_JUDGING_SETTINGS = {"flaky_confidence", "flaky_model_confidence", "flaky_window", "broken_runs"}


class FlakyState(Struct):
    tasks: dict[str, Task] = {}
    quarantine: QuarantineState = field(default_factory=QuarantineState)
    model: FlakyModel = field(default_factory=FlakyModel)
    judge: Judge = "rules"


class Flaky(Learner[FlakyState]):
    """It learns from tests only. A history is examined only when a run could change its verdict or its quarantine."""

    name = "flaky"
    needs = (Patterns,)
    hears = ("rules_changed",)

    def __init__(self, agent: "Agent", state: FlakyState) -> None:
        super().__init__(agent, state)
        self._tasks = Tasks(state.tasks, state.quarantine.since)
        self._quarantine = Quarantine(agent, state.quarantine, state.tasks)

    def learn(self, runs: Runs) -> None:
        is_test = runs.has("task")
        if not self.agent.policy.test_suite:
            is_in_ci = runs.equals("source", CI_SOURCE)
            is_test &= is_in_ci if is_in_ci.all() else is_in_ci | runs.has_key("context", BUILD_KEY)
        if not is_test.any():
            return
        histories, revision, ci, origin, job = self._tasks.histories, None, None, origin_of(None, None), ""
        durations = runs.values("duration_ms")
        fields = map(runs.values, ("task", "strategy", "revision", "context"))
        columns = zip(count(), runs.places, runs.success.tolist(), runs.has("other_slots").tolist(), *fields)
        for row, place, passed, has_slots, name, strategy, own_revision, context in compress(columns, is_test.tolist()):
            if own_revision is not revision or context is not ci:
                revision, ci = own_revision, context
                origin, job = origin_of(revision, context), job_of(context)
            setup = strategy, other_slots_of(runs.run(row)) if has_slots else (), job
            if (history := histories.get((name, setup))) is None:
                history = self._tasks.add(name, setup)
                history.passed_ms = durations[row] if passed else None
            history.origins += origin
            history.places.append(place & PLACE_MASK)
            if not passed:
                runs.causes[row] = self._fail(name, history, runs.at(row), runs.pattern_ids[row], runs.causes[row])
                continue
            history.outcomes.append(PASSED)
            # A pass that only repeats one is no news, but the history must be trimmed now and then.
            if (length := len(history.outcomes)) > history.due and not (length % 16 and history.repeats_a_pass()):
                self.agent.place = place
                self._pass(name, history, durations[row])

    def handle(self, event: Event | Correction) -> None:
        quarantine, quarantined = self._quarantine, self.state.quarantine.since
        if isinstance(event, Correction):
            self._correct(event)
        elif isinstance(event, TaskLabelled) and (evidence := self._labelled_evidence(event)):
            self.state.model.learn(evidence, event.flaky, self.agent.policy)
            if self._choose_judge():
                self._reconsider(self.state.tasks)
        elif isinstance(event, QuarantineReleased) and event.task in quarantined:
            quarantine.release(event.task, "operator", event.note or "an operator said so", event.by)
        elif isinstance(event, Tick):
            quarantine.note_tick(event.timestamp)
        elif isinstance(event, PolicySet):
            if self._choose_judge() or _JUDGING_SETTINGS & set(event.changes):
                self._reconsider(self.state.tasks)
            for name in list(quarantined):
                quarantine.changed[name] = None
                for history in quarantine.histories(name):
                    history.due = 0
                if not self.agent.policy.quarantine:
                    quarantine.release(name, "policy", "quarantine is switched off", event.by)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        flagged: dict[str, bool] = {}
        quarantined: dict[str, dict[str, Any]] = {}
        for it in decisions:
            if it.kind in ("flaky_detected", "flaky_cleared"):
                flagged[it.subject] = it.kind == "flaky_detected"
            elif it.kind == "task_quarantined":
                quarantined[it.subject] = it.evidence
            elif it.kind == "task_released":
                quarantined.pop(it.subject, None)
        tasks, state = self.state.tasks, self.state.quarantine
        tasks.update({name: Task([]) for name, is_flagged in flagged.items() if is_flagged and name not in tasks})
        for name, task in tasks.items():
            task.flagged = flagged.get(name, False)
        for name in [it for it in state.since if it not in quarantined]:
            self._quarantine.forget(name)
        for name, facts in quarantined.items():
            since = facts["since"]
            state.since[name] = datetime.fromisoformat(since) if since else state.since.get(name, state.last_tick)
            self._quarantine.changed[name] = None
            # With no history to go by, what the decision excused stands.
            for it in () if self._quarantine.histories(name) else facts.get("excuses", ()):
                setup = None, (), it["job"]
                history = self._tasks.histories.get((name, setup)) or self._tasks.add(name, setup)
                history.excuses += (Excuse(it["signature"], facts["cause"], it["pattern_id"], dict(facts["runs"])),)
                history.due = 0

    def hear(self, decision: Decision) -> None:
        """The rules changed: take back what only the old ones held, such as the quarantines of a live agent."""
        for name in list(self.state.quarantine.since):
            histories = self._quarantine.histories(name)
            if not any(it.excuses for it in histories):
                why = "its failures have not shown that they are flakes" if histories else "its runs are not tests"
                self._quarantine.release(name, "rules", why)
        for name, task in list(self.state.tasks.items()):
            if not task.histories:
                del self.state.tasks[name]
                if task.flagged:
                    summary = f"{name} is no longer called flaky: its runs are not tests"
                    self.agent.decide("flaky_cleared", name, summary, {"verdict": None}, task=name)
            elif task.flagged:
                self._announce(name, task.histories[-1])

    def standing(self) -> dict[str, Any]:
        return {"quarantines": sorted(self.state.quarantine.since)}

    def reports(self) -> Iterable[Report]:
        return chain(self._tasks.reports(), self._quarantine.reports())

    def _pass(self, name: str, history: TaskHistory, duration_ms: float | None) -> None:
        if len(history.outcomes) > history.verdict_due:
            history.passed_ms = duration_ms
            self._assess(name, history)
            self._announce(name, history)
        self._quarantine.note_pass(name, history)
        history.due = min(history.verdict_due, self._quarantine.due(history))

    def _fail(self, name: str, history: TaskHistory, run: Run, pattern_id: str | None, cause: str | None) -> str | None:
        """Returns the run's cause."""
        is_slow = history.passed_ms and (run.duration_ms or 0) > _SLOW * history.passed_ms
        history.outcomes.append(_KIND_OF_CAUSE.get(cause or "", TIMING if is_slow else RANDOM))
        if len(history.outcomes) == 1:
            history.verdict, history.kind, history.verdict_due = "failing", history.outcomes[0], 0
            history.has_row, self._tasks.changed[name, history.setup] = True, None
        elif self._could_change_verdict(history, run):
            self._assess(name, history)
            self._announce(name, history)
        build = (run.context and run.context.get(BUILD_KEY)) or run.revision or run.run_id
        failure = Failure(run.run_id, history.places[-1], build, signature_of(run.error), pattern_id, cause)
        # "environment" says more than "flake", and is no more the code's fault.
        if history.verdict == "flaky" and cause != ENVIRONMENT_CAUSE:
            last_pass = history.places[max(0, history.outcomes.rfind(PASSED))]
            if any(it.signature == failure.signature and it.place < last_pass for it in history.failures):
                cause = FLAKE_CAUSE
        self._quarantine.note_failure(name, history, failure)
        history.due = min(history.verdict_due, self._quarantine.due(history))
        return cause

    def _could_change_verdict(self, history: TaskHistory, run: Run) -> bool:
        outcomes, policy = history.outcomes, self.agent.policy
        if history.settled and not (run.context and REPORT_KEY in run.context):
            return (
                len(outcomes) > history.verdict_due
                or PASSED not in outcomes[-policy.broken_runs :]
                or (len(outcomes) % 8 == 0 and history.likely_kind() != history.kind)
            )
        return history.verdict != "broken" or len(outcomes) > policy.flaky_window * 3 // 2 or history.verdict_due > 0

    def _correct(self, correction: Correction) -> None:
        mark, run = correction.event, correction.before
        if not (isinstance(mark, RunMarked) and run and (name := run.task)):
            return
        if (history := self._tasks.histories.get((name, setup_of(run)))) is None:
            return
        if (at := history.position_of(run, correction.run_place)) is not None:
            if not run.success and mark.mark != "false-pass":
                self.state.model.learn(gather(history), mark.mark == "false-fail", self.agent.policy)
            history.outcomes[at] = _OUTCOME_OF_MARK[mark.mark]
            self._reconsider(self.state.tasks if self._choose_judge() else [name])
        self._quarantine.note_mark(name, history, mark)

    def _choose_judge(self) -> bool:
        """Hand over to the rules or the model, whichever should judge now, and say whether that is a change."""
        state, policy = self.state, self.agent.policy
        if not state.model.labels:
            return False
        before, state.judge = state.judge, "model" if state.model.ahead and policy.flaky_model else "rules"
        row = state.model.row(state.judge)
        self.agent.report(FlakyModelRow.KIND, "", row)
        if state.judge != before:
            scores = f"model {row.model_accuracy:.0%}, rules {row.rules_accuracy:.0%}"
            reason = scores if policy.flaky_model else "the model is switched off"
            summary = f"Flaky tests are now judged by the {state.judge}: {reason}"
            self.agent.decide("flaky_judge_changed", "flaky_model", summary, structs.asdict(row))
        return state.judge != before

    def _reconsider(self, names: Iterable[str]) -> None:
        for name in names:
            if histories := self.state.tasks[name].histories:
                for history in histories:
                    self._assess(name, history, afresh=True)
                    history.due = min(history.verdict_due, self._quarantine.due(history))
                self._announce(name, max(histories, key=lambda it: (it.verdict == "flaky", it.has_row)))

    def _assess(self, name: str, history: TaskHistory, afresh: bool = False) -> None:
        """A flaky test stays so down to half the policy's confidence, unless it is judged `afresh`."""
        policy, by_model = self.agent.policy, self.state.judge == "model"
        history.trim(policy.flaky_window)
        if not (history.has_row or any(history.outcomes)):
            return
        before, positions = (history.verdict, history.confidence, history.kind), history.comparable_runs()
        evidence = gather(history, positions)
        history.confidence = round((self.state.model.confidence if by_model else rules.confidence)(evidence), 2)
        threshold = policy.flaky_model_confidence if by_model else policy.flaky_confidence
        flaky = history.confidence * (2 if history.verdict == "flaky" and not afresh else 1) >= threshold
        history.verdict = rules.verdict(history, positions, evidence, flaky, policy)
        history.kind = history.likely_kind()
        history.settled = history.verdict == "flaky" and history.confidence >= rules.MOST_CONFIDENCE
        # Where builds interleave, the pass that contradicts a failure may come a few builds after it.
        if not history.settled and any(history.outcomes[history.start_of_latest(3 if evidence.has_revisions else 1) :]):
            history.verdict_due = 0
        if before != (history.verdict, history.confidence, history.kind):
            history.has_row, self._tasks.changed[name, history.setup] = True, None

    def _announce(self, name: str, history: TaskHistory) -> None:
        task = self.state.tasks[name]
        if (history.verdict == "flaky") == task.flagged or (
            task.flagged and any(other.verdict == "flaky" for other in task.histories)
        ):
            return
        task.flagged, evidence, strip = not task.flagged, gather(history), history.strip
        strategy, _, job = history.setup
        facts = evidence._asdict() | {
            "flip_rate": evidence.flip_rate,
            "strip": strip,
            "verdict": history.verdict,
            "kind": KINDS[history.kind],
            "judge": self.state.judge,
            "job": job or None,
        }
        news = "flaky" if task.flagged else f"{history.verdict}, no longer flaky"
        summary = f"{name} is {news}: it failed {strip.count('F')} of its last {len(strip)} runs"
        about = {"task": name, "strategy": strategy, "confidence": history.confidence}
        self.agent.decide("flaky_detected" if task.flagged else "flaky_cleared", name, summary, facts, **about)

    def _labelled_evidence(self, label: TaskLabelled) -> Evidence | None:
        if label.history:
            revisions = label.revisions or ([label.revision] * len(label.history) if label.revision else None)
            return gather(TaskHistory.of(label.history, revisions, self.agent.policy.flaky_window))
        meant = [gather(it) for it in self._quarantine.histories(label.task) if label.strategy in (None, it.setup[0])]
        return max(meant, key=lambda evidence: evidence.flips, default=None)
