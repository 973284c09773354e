"""Keeps the list of quarantined tests. It changes no run, and hides none from the other learners."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, structs

from strop_processors.flaky.excuses import fails_every_revision, find_excuse, keeps_failing, passed_latest
from strop_processors.flaky.history import Excuse, Failure, TaskHistory
from strop_processors.flaky.tasks import Task
from strop_processors.learner import Report
from strop_schemas.events.corrections import RunMarked
from strop_schemas.rows.flaky import ExcusedFailure, QuarantineRow

if TYPE_CHECKING:
    from strop_processors.agent import Agent

MOST_QUARANTINES = 20_000
_KEPT_FAILURES = 12
_MOST_EXCUSES = 4

Reason = Literal["builds", "broken", "days", "operator", "mark", "bug", "policy", "rules"]


class QuarantineState(Struct):
    # Each test in quarantine, with the tick from which its days count: the last before it began, or the first after.
    since: dict[str, datetime | None] = {}
    last_tick: datetime | None = None


class Quarantine:
    """A test is in quarantine while one of its histories has an excuse."""

    def __init__(self, agent: "Agent", state: QuarantineState, tasks: dict[str, Task]) -> None:
        self._agent, self._state, self._tasks = agent, state, tasks
        self.changed: dict[str, None] = {}

    def note_failure(self, name: str, history: TaskHistory, failure: Failure) -> None:
        policy, signature = self._agent.policy, failure.signature
        kept = max(_KEPT_FAILURES, 4 * policy.quarantine_failures, policy.broken_runs)
        history.failures = (*history.failures[1 - kept :], failure)
        if history.excuses and any(it.signature == signature for it in history.excuses):
            if len(history.failures) >= policy.broken_runs and keeps_failing(history, policy):
                self.release(name, "broken", f"it failed {policy.broken_runs} builds in a row")
            elif fails_every_revision(history, policy):
                self.release(name, "broken", "each of its latest revisions had a failed build")
        elif len({it.build for it in history.failures if it.signature == signature}) >= policy.quarantine_failures:
            history.candidate = signature if policy.quarantine else None

    def note_pass(self, name: str, history: TaskHistory) -> None:
        policy = self._agent.policy
        if history.candidate and (excuse := find_excuse(history, policy)):
            self._excuse(name, history, excuse)
        elif history.excuses and passed_latest(history, policy.release_builds):
            self._withdraw(name, history, (), "builds", f"it passed {policy.release_builds} builds in a row")

    def due(self, history: TaskHistory) -> int:
        """The length of the history past which a pass could change its quarantine."""
        if history.candidate:
            return 0
        if history.excuses:
            return len(history.outcomes.rstrip(b"\0")) + self._agent.policy.release_builds - 1
        return history.verdict_due

    def note_mark(self, name: str, history: TaskHistory, mark: RunMarked) -> None:
        """A marked failure is explained, so it is no evidence of a flake."""
        history.failures = tuple(it for it in history.failures if it.run_id != mark.run_id)
        if name not in self._state.since:
            return
        if mark.mark == "confirmed-bug":
            self.release(name, "bug", f"run {mark.run_id} is a confirmed bug", mark.by)
        elif mark.mark == "false-fail" and any(mark.run_id in it.runs for it in history.excuses):
            for excuse in history.excuses:
                excuse.runs.pop(mark.run_id, None)
            needed = self._agent.policy.quarantine_failures
            kept = tuple(it for it in history.excuses if len(set(it.runs.values())) >= needed)
            self._withdraw(name, history, kept, "mark", f"run {mark.run_id}, on which it rested, did not fail", mark.by)

    def note_tick(self, now: datetime) -> None:
        state, days = self._state, self._agent.policy.release_days
        state.last_tick = max(now, state.last_tick or now)
        for name, since in list(state.since.items()):
            if since is None:
                state.since[name], self.changed[name] = state.last_tick, None
            elif now - since >= timedelta(days=days):
                self.release(name, "days", f"{days} days have passed")

    def release(self, name: str, reason: Reason, why: str, by: str | None = None) -> None:
        """The test starts afresh: the failures that put it in quarantine cannot do so again."""
        facts = structs.asdict(self._row(name)) | {"reason": reason, "by": by}
        self.forget(name)
        self._agent.decide("task_released", name, f"{name} is released from quarantine: {why}", facts, task=name)

    def forget(self, name: str) -> None:
        del self._state.since[name]
        self.changed[name] = None
        for history in self.histories(name):
            history.failures, history.candidate, history.excuses = (), None, ()

    def histories(self, name: str) -> list[TaskHistory]:
        return self._tasks[name].histories if name in self._tasks else []

    def reports(self) -> Iterator[Report]:
        changed, self.changed = self.changed, {}
        for name in changed:
            yield Report(QuarantineRow.KIND, name, self._row(name) if name in self._state.since else None)

    def _excuse(self, name: str, history: TaskHistory, excuse: Excuse) -> None:
        state, policy = self._state, self._agent.policy
        if not policy.quarantine or (name not in state.since and len(state.since) >= MOST_QUARANTINES):
            return
        history.excuses = (*history.excuses[1 - _MOST_EXCUSES :], excuse)
        state.since.setdefault(name, state.last_tick)
        self.changed[name] = None
        builds = f"{len(set(excuse.runs.values()))} of {policy.quarantine_builds} builds"
        summary = f"{name} is quarantined: the same failure came and went in {builds}"
        facts = structs.asdict(self._row(name)) | structs.asdict(excuse)
        self._agent.decide("task_quarantined", name, summary, facts, task=name)

    def _withdraw(
        self, name: str, history: TaskHistory, kept: tuple[Excuse, ...], reason: Reason, why: str, by: str | None = None
    ) -> None:
        """Leave the history only these excuses, and release the test if it then has none."""
        if kept or any(it.excuses for it in self.histories(name) if it is not history):
            history.excuses, self.changed[name] = kept, None
        else:
            self.release(name, reason, why, by)

    def _row(self, name: str) -> QuarantineRow:
        since, excuses = self._state.since[name], [(it.setup, e) for it in self.histories(name) for e in it.excuses]
        last = excuses[-1][1] if excuses else Excuse("", "flake", None, {})
        return QuarantineRow(
            cause=last.cause,
            pattern_id=last.pattern_id,
            runs={run_id: build for _, it in excuses for run_id, build in it.runs.items()},
            since=since,
            expires=since and since + timedelta(days=self._agent.policy.release_days),
            excuses=[ExcusedFailure(job, it.signature, it.pattern_id) for (_, _, job), it in excuses],
        )
