"""Quarantines a task whose flaky or environmental failure repeats across builds, and frees it again."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from strop_processors.flaky.histories import setup_of
from strop_processors.flaky.history import FLAKY
from strop_processors.flaky.learner import ENVIRONMENT_CAUSE, FLAKE_CAUSE, Flaky
from strop_processors.learner import Findings, Learner, Report
from strop_processors.quarantine.builds import MARKED, Builds, Failure, build_of
from strop_processors.recent_runs import newest
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import Tick
from strop_schemas.events.flaky import QuarantineReleased
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

MOST_QUARANTINES = 20_000
MOST_WATCHED = 25_000


class Term(Struct, gc=False):
    """One task's quarantine."""

    cause: str
    pattern_id: str | None
    # The failed runs that it rests on, each with its build.
    runs: dict[str, str]
    # The tick from which its days count: the last one before it began, or else the first one after.
    since: datetime | None


class Quarantine(Learner):
    """It changes no run and hides none from the other learners: it only keeps the list."""

    __slots__ = ("changed", "flaky", "last_tick", "terms", "watched")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.flaky = agent.learner(Flaky)
        self.terms: dict[str, Term] = {}
        # Tasks in quarantine, and those with a failure in their latest builds.
        self.watched: dict[str, Builds] = {}
        self.last_tick: datetime | None = None
        self.changed: dict[str, None] = {}

    def learn(self, run: Run, findings: Findings) -> None:
        task = run.task
        if task not in self.watched or not run.success:
            return
        builds, build = self.watched[task], build_of(run)
        if build not in builds.failures:
            self._enter(builds, build)
            if task in self.terms:
                self._release_if_passing(task, builds)
            elif not any(builds.failures.values()):
                del self.watched[task]
        if builds.doubt is not None:
            self._consider(task, builds, builds.doubt)

    def learn_failure(self, run: Run, findings: Findings) -> None:
        if (task := run.task) is None:
            return
        builds, build = self.watched.get(task) or self._watch(task), build_of(run)
        if build not in builds.failures:
            self._enter(builds, build)
        environmental = findings.cause == ENVIRONMENT_CAUSE
        failure = Failure(findings.pattern_id, environmental, None if environmental else setup_of(run))
        if builds.fail(build, failure, run.run_id) and task not in self.terms:
            self._consider(task, builds, failure)

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        task, run_id, build = before.task, before.run_id, build_of(before)
        if not isinstance(event, RunMarked) or task is None or (builds := self.watched.get(task)) is None:
            return
        builds.forget(build, run_id)
        if not after.success and build in builds.failures:
            builds.fail(build, MARKED, run_id)
        if (term := self.terms.get(task)) is None:
            return
        if event.mark == "confirmed-bug":
            self._release(task, "bug", f"run {run_id} is a confirmed bug", event.by)
            return
        if after.success and run_id in term.runs:
            del term.runs[run_id]
            self.changed[task] = None
            if len(set(term.runs.values())) < self.agent.policy.quarantine_failures:
                self._release(task, "mark", f"run {run_id}, on which it rested, did not fail", event.by)
                self.watched[task] = builds
                return
        self._release_if_passing(task, builds)

    def handle(self, event: Event) -> None:
        if isinstance(event, QuarantineReleased) and event.task in self.terms:
            self._release(event.task, "operator", event.note or "an operator said so", event.by)
        elif isinstance(event, Tick):
            self._expire(event.timestamp)
        elif isinstance(event, PolicySet) and not self.agent.policy.quarantine:
            for task in list(self.terms):
                self._release(task, "policy", "quarantine is switched off", event.by)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        refolded, self.terms = self.terms, {}
        for decision in decisions:
            task, facts = decision.subject, decision.evidence
            if decision.kind == "task_released":
                self.terms.pop(task, None)
            elif decision.kind == "task_quarantined":
                since = facts["since"] and datetime.fromisoformat(facts["since"])
                since = since or (refolded[task].since if task in refolded else self.last_tick)
                self.terms[task] = Term(facts["cause"], facts["pattern_id"], dict(facts["runs"]), since)
        for task in self.terms:
            self.watched.setdefault(task, Builds({}))
        self.changed.update(dict.fromkeys(refolded | self.terms))

    def standing(self) -> dict[str, Any]:
        return {"quarantines": sorted(self.terms)}

    def reports(self) -> Iterable[Report]:
        changed, self.changed = self.changed, {}
        for task in changed:
            yield Report("quarantine", task, structs.asdict(self.terms[task]) if task in self.terms else None)

    def footprint(self) -> int:
        return 700 * len(self.watched) + 400 * len(self.terms)

    def _enter(self, builds: Builds, build: str) -> None:
        policy = self.agent.policy
        builds.enter(build, max(policy.quarantine_builds, policy.release_builds))

    def _watch(self, task: str) -> Builds:
        if len(self.watched) >= 2 * MOST_WATCHED + len(self.terms):
            kept = newest(self.watched, MOST_WATCHED)
            self.watched = {name: it for name, it in self.watched.items() if name in kept or name in self.terms}
        self.watched[task] = builds = Builds({})
        return builds

    def _consider(self, task: str, builds: Builds, failure: Failure) -> None:
        """Quarantine the task if this failure has repeated, and is known to be no fault of the code."""
        policy = self.agent.policy
        if builds.doubt == failure:
            builds.doubt = None
        if len(builds.failures) < policy.quarantine_failures or not policy.quarantine or task in self.terms:
            return
        repeats = builds.repeats_of(failure, policy.quarantine_builds)
        if (count := len(repeats)) < policy.quarantine_failures or len(self.terms) >= MOST_QUARANTINES:
            return
        runs = {run_id: build for build, run_ids in repeats.items() for run_id in run_ids}
        if not failure.environmental:
            # A flaky task can break too. Until it passes after one of these, quarantine could hide a regression.
            history = self.flaky.histories.get(failure.setup, task)
            if history is None or history.verdict != FLAKY or history.streak >= len(runs):
                builds.doubt = failure
                return
        cause = ENVIRONMENT_CAUSE if failure.environmental else FLAKE_CAUSE
        self.terms[task] = term = Term(cause, failure.pattern_id, runs, self.last_tick)
        self.changed[task] = None
        sort = "environmental" if failure.environmental else "flaky"
        summary = (
            f"{task} is quarantined: the same {sort} failure in {count} of its last {policy.quarantine_builds} builds"
        )
        self.agent.decide("task_quarantined", task, summary, structs.asdict(term), task=task)

    def _release_if_passing(self, task: str, builds: Builds) -> None:
        needed = self.agent.policy.release_builds
        if builds.passed(needed):
            self._release(task, "builds", f"it passed {needed} builds in a row")

    def _expire(self, now: datetime) -> None:
        self.last_tick, days = max(now, self.last_tick or now), self.agent.policy.release_days
        for task, term in list(self.terms.items()):
            if term.since is None:
                term.since, self.changed[task] = self.last_tick, None
            elif now - term.since >= timedelta(days=days):
                self._release(task, "days", f"{days} days have passed")

    def _release(self, task: str, reason: str, why: str, by: str | None = None) -> None:
        """The task starts afresh: the failures that put it in quarantine cannot do so again."""
        facts = structs.asdict(self.terms.pop(task)) | {"reason": reason, "by": by}
        del self.watched[task]
        self.changed[task] = None
        self.agent.decide("task_released", task, f"{task} is released from quarantine: {why}", facts, task=task)
