"""Compares each revision with the one before, and decides when the reading changes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from strop_processors.convergence.reading import ADVICE, UNKNOWN, read
from strop_processors.convergence.revision import KIND_KEY, MOST_TASKS, TARGET_KEY, Revision
from strop_processors.learner import Findings, Learner, Report
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import Tick
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

OPEN_REVISIONS = 12
_MOST_COUNTS = 3 * MOST_TASKS


class Convergence(Learner):
    """The latest revisions stay open to late runs and marks. The rows of older ones are final."""

    __slots__ = ("decided", "first_changed", "revisions", "stalls")

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.revisions: dict[str, Revision] = {}
        # Stalls in a row up to and including the oldest open revision.
        self.stalls = 0
        self.decided = UNKNOWN
        # The number of the earliest revision whose row may have changed.
        self.first_changed: int | None = None

    def skim(self, runs: Sequence[Run]) -> bool:
        """Runs of one open revision decide nothing until it is due to be judged."""
        names = {run.revision for run in runs}
        if len(names) > 1:
            return False
        if (name := names.pop()) is None or not (tasks := [run.task for run in runs if run.task]):
            return True
        revision = self.revisions.get(name)
        if revision is None or revision.counted + len(revision.pending) + len(tasks) >= revision.judged_at:
            return False
        self._add(revision, tasks, [run.task for run in runs if not run.success and run.task])
        return True

    def learn(self, run: Run, findings: Findings) -> None:
        if run.revision is not None and run.task is not None:
            revision = self.revisions.get(run.revision) or self._open(run.revision, run.context or {})
            self._add(revision, (run.task,), () if run.success else (run.task,))

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        revision, task = self.revisions.get(before.revision or ""), before.task or ""
        if revision is None or before.success == after.success:
            return
        revision.count_pending()
        failures = revision.failures[task] + (-1 if after.success else 1)
        # The run is not among the counts if its revision was closed and opened again.
        if task in revision.runs and 0 <= failures <= revision.runs[task]:
            revision.failures[task], revision.stale = failures, True
            self._judge()

    def handle(self, event: Event) -> None:
        if isinstance(event, PolicySet) and self.revisions:
            self.first_changed = 1
        if isinstance(event, Tick | PolicySet):
            self._judge()

    def adopt(self, decisions: Sequence[Decision]) -> None:
        readings = [decision.evidence["reading"] for decision in decisions if decision.kind == "convergence_changed"]
        self.decided = readings[-1] if readings else UNKNOWN

    def reports(self) -> Iterable[Report]:
        steps = list(self._steps())
        first, self.first_changed = self.first_changed, None
        if first is None:
            return []
        return [_report(revision, reading) for revision, reading, _ in steps if revision.number >= first]

    def footprint(self) -> int:
        return sum(800 + 130 * (len(revision.runs) + len(revision.pending)) for revision in self.revisions.values())

    def _steps(self) -> Iterator[tuple[Revision, str, int]]:
        """Each open revision but the oldest, with its reading and the stalls in a row up to it."""
        for revision in self.revisions.values():
            revision.count_pending()
        for previous, revision in pairwise(self.revisions.values()):
            if previous.stale or revision.stale:
                revision.compare_with(previous)
                self.first_changed = min(revision.number, self.first_changed or revision.number)
        for revision in self.revisions.values():
            revision.stale = False
        stalls = self.stalls
        for previous, revision in pairwise(self.revisions.values()):
            assert revision.comparison is not None
            reading, stalls = read(revision.comparison, len(previous.runs), stalls, self.agent.policy)
            yield revision, reading, stalls

    def _add(self, revision: Revision, tasks: Sequence[str], failed: Sequence[str]) -> None:
        revision.pending += tasks
        for task in failed:
            revision.failures[task] = revision.failures.get(task, 0) + 1
        if len(revision.pending) >= revision.due:
            self._count(revision)

    def _count(self, revision: Revision) -> None:
        """The latest revision is judged as soon as it has run all that the previous one did."""
        if revision.counted + len(revision.pending) < revision.judged_at:
            revision.count_pending()
            return
        revision.judged_at += revision.judged_at // 4 + 1
        revision.count_pending()
        previous = self.revisions.get(revision.previous or "")
        if previous and previous.runs.keys() <= revision.runs.keys():
            self._judge()

    def _open(self, name: str, context: dict[str, str]) -> Revision:
        self._judge()
        last = next(reversed(self.revisions.values()), None)
        while len(self.revisions) > 1 and (
            len(self.revisions) >= OPEN_REVISIONS
            or sum(len(revision.runs) for revision in self.revisions.values()) > _MOST_COUNTS
        ):
            self._close_oldest()
        number, previous, judged_at = (last.number + 1, last.name, last.counted) if last else (1, None, 1)
        change = context.get(KIND_KEY), context.get(TARGET_KEY)
        self.revisions[name] = Revision(name, number, previous, *change, judged_at, [], Counter(), Counter())
        return self.revisions[name]

    def _close_oldest(self) -> None:
        revision, reading, self.stalls = next(self._steps())
        self.agent.report(*_report(revision, reading))
        del self.revisions[next(iter(self.revisions))]

    def _judge(self) -> None:
        steps = list(self._steps())
        if not steps or steps[-1][1] in (self.decided, UNKNOWN):
            return
        revision, reading, stalls = steps[-1]
        facts = revision.facts(reading) | {"stalls": stalls, "reading_before": self.decided}
        self.decided = reading
        counts = f"{facts['fixes']} fixed, {facts['regressions']} regressed"
        summary = f"Revision {revision.name} reads as {reading}: {counts}. {ADVICE[reading]}"
        self.agent.decide("convergence_changed", revision.name, summary, facts)


def _report(revision: Revision, reading: str) -> Report:
    return Report("convergence", str(revision.number), revision.facts(reading))
