"""Quarantines a task whose flaky or environmental failure repeats across builds, and frees it again."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from strop_processors.flaky.history import FLAKY, setup_of
from strop_processors.flaky.learner import ENVIRONMENT_CAUSE, FLAKE_CAUSE, Flaky
from strop_processors.flaky.task import Task
from strop_processors.learner import Findings, Learner, Report
from strop_processors.quarantine.builds import Builds, Failure, Symptom, build_of
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import Tick
from strop_schemas.events.flaky import QuarantineReleased
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import BUILD_KEY, Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

MOST_QUARANTINES = 20_000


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

    __slots__ = ("build", "changed", "flaky", "last_tick", "terms")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.flaky = agent.learner(Flaky)
        self.terms: dict[str, Term] = {}
        self.last_tick: datetime | None = None
        self.changed: dict[str, None] = {}
        self.build = ""

    def learn_success(self, run: Run, findings: Findings) -> None:
        task = self.flaky.latest
        if task is None or task.builds is None:
            return
        # `build_of`, without the call.
        build = (run.context and run.context.get(BUILD_KEY)) or run.revision or run.run_id
        if build == task.build:
            return
        builds, policy = task.builds, self.agent.policy
        task.build = build = self._shared(build)
        builds.enter(build, policy)
        if task.quarantined:
            self._release_if_passing(task, builds)
        elif not builds.failed:
            task.build = task.builds = None
        elif builds.doubt is not None:
            self._consider(task, builds, builds.doubt)

    def learn_failure(self, run: Run, findings: Findings) -> None:
        if (task := self.flaky.latest) is None:
            return
        builds, build = task.builds or Builds([], []), self._shared(build_of(run))
        if build != task.build:
            task.build, task.builds = build if builds.doubt is None else None, builds
            builds.enter(build, self.agent.policy)
        environmental = findings.cause == ENVIRONMENT_CAUSE
        symptom = findings.pattern_id, environmental, None if environmental else setup_of(run)
        builds.fail(Failure(build, run.run_id, symptom))
        if not task.quarantined and builds.failed.bit_count() >= self.agent.policy.quarantine_failures:
            self._consider(task, builds, symptom)

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        task, run_id = self.flaky.tasks.by_name.get(before.task or ""), before.run_id
        if not (isinstance(event, RunMarked) and task and (builds := task.builds)):
            return
        builds.amend(run_id, None if after.success else Failure(build_of(before), run_id, None))
        if (term := self.terms.get(task.name)) is None:
            return
        if event.mark == "confirmed-bug":
            self._release(task.name, "bug", f"run {run_id} is a confirmed bug", event.by)
            return
        if after.success and run_id in term.runs:
            del term.runs[run_id]
            self.changed[task.name] = None
            if len(set(term.runs.values())) < self.agent.policy.quarantine_failures:
                self._release(task.name, "mark", f"run {run_id}, on which it rested, did not fail", event.by)
                task.builds = builds
                return
        self._release_if_passing(task, builds)

    def handle(self, event: Event) -> None:
        if isinstance(event, QuarantineReleased) and event.task in self.terms:
            self._release(event.task, "operator", event.note or "an operator said so", event.by)
        elif isinstance(event, Tick):
            self._expire(event.timestamp)
        elif isinstance(event, PolicySet) and not self.agent.policy.quarantine:
            for name in list(self.terms):
                self._release(name, "policy", "quarantine is switched off", event.by)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        refolded, self.terms = self.terms, {}
        for decision in decisions:
            name, facts = decision.subject, decision.evidence
            if decision.kind == "task_released":
                self.terms.pop(name, None)
            elif decision.kind == "task_quarantined":
                since = facts["since"] and datetime.fromisoformat(facts["since"])
                since = since or (refolded[name].since if name in refolded else self.last_tick)
                self.terms[name] = Term(facts["cause"], facts["pattern_id"], dict(facts["runs"]), since)
        tasks = self.flaky.tasks
        for task in tasks.by_name.values():
            task.quarantined = False
        for name in self.terms:
            task = tasks.find(name) or tasks.add(name, None)
            task.quarantined, task.builds = True, task.builds or Builds([], [])
        self.changed.update(dict.fromkeys(refolded | self.terms))

    def standing(self) -> dict[str, Any]:
        return {"quarantines": sorted(self.terms)}

    def reports(self) -> Iterable[Report]:
        changed, self.changed = self.changed, {}
        for task in changed:
            yield Report("quarantine", task, structs.asdict(self.terms[task]) if task in self.terms else None)

    def footprint(self) -> int:
        return 600 * len(self.terms)

    def _shared(self, build: str) -> str:
        """One copy of the name for all the tasks of a build, which spares memory and cache misses."""
        if build != self.build:
            self.build = build
        return self.build

    def _consider(self, task: Task, builds: Builds, symptom: Symptom) -> None:
        """Quarantine the task if this failure has repeated, and is known to be no fault of the code."""
        policy, (pattern_id, environmental, setup) = self.agent.policy, symptom
        if builds.doubt == symptom:
            builds.doubt = None
        runs = builds.runs_with(symptom, policy.quarantine_builds)
        count = len(set(runs.values()))
        if count < policy.quarantine_failures or not policy.quarantine or len(self.terms) >= MOST_QUARANTINES:
            return
        # A flaky task can break too. Until it passes after one of these, quarantine could hide a regression.
        history = task.history_under(setup)
        if not (environmental or (history and history.verdict == FLAKY and history.streak < len(runs))):
            builds.doubt, task.build = symptom, None
            return
        cause, sort = (ENVIRONMENT_CAUSE, "environmental") if environmental else (FLAKE_CAUSE, "flaky")
        self.terms[task.name] = term = Term(cause, pattern_id, runs, self.last_tick)
        task.quarantined, self.changed[task.name] = True, None
        share = f"{count} of its last {policy.quarantine_builds} builds"
        summary = f"{task.name} is quarantined: the same {sort} failure in {share}"
        self.agent.decide("task_quarantined", task.name, summary, structs.asdict(term), task=task.name)

    def _release_if_passing(self, task: Task, builds: Builds) -> None:
        if builds.passed(needed := self.agent.policy.release_builds):
            self._release(task.name, "builds", f"it passed {needed} builds in a row")

    def _expire(self, now: datetime) -> None:
        self.last_tick, days = max(now, self.last_tick or now), self.agent.policy.release_days
        for name, term in list(self.terms.items()):
            if term.since is None:
                term.since, self.changed[name] = self.last_tick, None
            elif now - term.since >= timedelta(days=days):
                self._release(name, "days", f"{days} days have passed")

    def _release(self, name: str, reason: str, why: str, by: str | None = None) -> None:
        """The task starts afresh: the failures that put it in quarantine cannot do so again."""
        task = self.flaky.tasks.by_name[name]
        task.quarantined, task.build, task.builds = False, None, None
        facts = structs.asdict(self.terms.pop(name)) | {"reason": reason, "by": by}
        self.changed[name] = None
        self.agent.decide("task_released", name, f"{name} is released from quarantine: {why}", facts, task=name)
