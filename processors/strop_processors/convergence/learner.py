"""Compares each revision with the one that was running before it, and decides when the reading changes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, groupby
from operator import not_
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from strop_processors.convergence.comparison import compare
from strop_processors.convergence.reading import judge
from strop_processors.convergence.revision import KIND_KEY, TARGET_KEY, Revision
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.cycles import Tick
from strop_schemas.events.policy import PolicySet
from strop_schemas.rows.convergence import ConvergenceRow, Reading

if TYPE_CHECKING:
    from strop_processors.agent import Agent

OPEN_REVISIONS = 12
MOST_TASKS = 100_000
_MOST_COUNTS = 3 * MOST_TASKS
_NAMED_TASKS = 20
# Fewer are quicker to count one by one.
_MANY_RUNS = 16
# So many runs of a revision in a row, or half of its tasks, show that it is running and no straggler.
_RUNS_TO_RETURN = 20


class ConvergenceState(Struct):
    # In order of first appearance.
    revisions: dict[str, Revision] = {}
    # The revision that a new one will be compared with.
    running: str | None = None
    # The latest run's revision, and how many runs in a row it has had.
    latest: str | None = None
    in_a_row: int = 0
    decided: Reading = "unknown"


class Convergence(Learner[ConvergenceState]):
    """The latest revisions stay open to late runs and marks. The rows of older ones are final."""

    name = "convergence"

    def __init__(self, agent: "Agent", state: ConvergenceState) -> None:
        super().__init__(agent, state)
        # Each revision's row, with the counts that it was made from.
        self._rows: dict[str, tuple[object, ConvergenceRow]] = {}
        self._reported: dict[int, ConvergenceRow] = {}
        self._has_changed = False

    def learn(self, runs: Runs) -> None:
        if not runs.has("revision").any():
            return
        self._has_changed = True
        tasks, passes, row = runs.values("task"), runs.success.tolist(), 0
        for name, alike in groupby(runs.values("revision")):
            end = row + len(list(alike))
            while name is not None and row < end:
                if end - row >= _MANY_RUNS and (count := self._uneventful_runs(name, end - row)) >= _MANY_RUNS:
                    self._count_many(name, tasks[row : row + count], passes[row : row + count])
                    row += count
                    continue
                if tasks[row] is not None:
                    self._count(runs, row, name, tasks[row], passes[row])
                row += 1
            row = end

    def handle(self, event: Event | Correction) -> None:
        if isinstance(event, Correction):
            before, after = event.before, event.after
            if not (before and after and before.task and before.success != after.success):
                return
            if (revision := self.state.revisions.get(before.revision or "")) is None:
                return
            failures = revision.failures.get(before.task, 0) + (-1 if after.success else 1)
            # The run is not among the counts if its revision was closed and opened again.
            if before.task not in revision.runs or not 0 <= failures <= revision.runs[before.task]:
                return
            revision.failures[before.task], revision.marks = failures, revision.marks + 1
        elif isinstance(event, PolicySet):
            self._rows.clear()
        elif not isinstance(event, Tick):
            return
        self._has_changed = True
        self._decide()

    def adopt(self, decisions: Sequence[Decision]) -> None:
        readings = [decision.evidence["reading"] for decision in decisions if decision.kind == "convergence_changed"]
        self.state.decided = readings[-1] if readings else "unknown"

    def reports(self) -> Iterable[Report]:
        if not self._has_changed:
            return []
        reported, self._has_changed = self._reported, False
        self._reported = {row.number: row for row in self._current_rows().values()}
        return [Report(it.KIND, str(number), it) for number, it in self._reported.items() if it != reported.get(number)]

    def _uneventful_runs(self, name: str, most: int) -> int:
        """How many more runs of this revision could only add to its counts."""
        if not name == self.state.running == self.state.latest:
            return 0
        revision = self.state.revisions[name]
        return min(most, revision.judged_at - revision.run_count - 1, MOST_TASKS - len(revision.runs))

    def _count_many(self, name: str, tasks: list[str], passes: list[bool]) -> None:
        revision, named = self.state.revisions[name], list(filter(None, tasks))
        # Counter's loop is in C, and takes any dict. Counters themselves are slow to make and to load.
        Counter.update(revision.runs, named)  # type: ignore[call-overload]
        Counter.update(revision.failures, compress(named, map(not_, compress(passes, tasks))))  # type: ignore[call-overload]
        revision.run_count += len(named)
        self.state.in_a_row += len(named)

    def _count(self, runs: Runs, row: int, name: str, task: str, passed: bool) -> None:
        state = self.state
        revision = state.revisions.get(name) or self._open(name, runs.at(row).context or {})
        state.latest, state.in_a_row = name, state.in_a_row + 1 if name == state.latest else 1
        if name != state.running and state.in_a_row >= min(_RUNS_TO_RETURN, len(revision.runs) / 2):
            state.running = name
        if len(revision.runs) < MOST_TASKS or task in revision.runs:
            revision.runs[task] = revision.runs.get(task, 0) + 1
            if not passed:
                revision.failures[task] = revision.failures.get(task, 0) + 1
        revision.run_count += 1
        if revision.run_count >= revision.judged_at:
            revision.judged_at += revision.judged_at // 4 + 1
            previous = state.revisions.get(revision.previous or "")
            if previous and previous.runs.keys() <= revision.runs.keys():
                runs.at(row)
                self._decide()

    def _open(self, name: str, context: dict[str, str]) -> Revision:
        self._decide()
        state, revisions = self.state, self.state.revisions
        number = 1 + next(reversed(revisions.values())).number if revisions else 1
        while len(revisions) >= OPEN_REVISIONS or sum([len(it.runs) for it in revisions.values()]) > _MOST_COUNTS:
            self._close(next(it for it in revisions if it != state.running))
        judged_at = revisions[state.running].run_count if state.running else 1
        revisions[name] = Revision(number, state.running, context.get(KIND_KEY), context.get(TARGET_KEY), judged_at)
        state.running = name
        return revisions[name]

    def _close(self, closed: str) -> None:
        """Its own row becomes final, and so do the rows of the revisions that were compared with it."""
        for name, row in self._current_rows().items():
            if closed in (name, row.previous):
                self.agent.report(row.KIND, str(row.number), structs.replace(row, returned_to=None))
                self.state.revisions[name].previous, self.state.revisions[name].stalls = None, row.stalls
                del self._rows[name]
        del self.state.revisions[closed]

    def _current_rows(self) -> dict[str, ConvergenceRow]:
        rows: dict[str, ConvergenceRow] = {}
        revisions = self.state.revisions
        for name, revision in revisions.items():
            if (before := revision.previous) is not None:
                previous = revisions[before]
                stalls = rows[before].stalls if before in rows else previous.stalls
                made_from = revision.run_count, revision.marks, previous.run_count, previous.marks, stalls
                if name not in self._rows or self._rows[name][0] != made_from:
                    self._rows[name] = made_from, self._row(name, before, stalls)
                rows[name] = self._rows[name][1]
        newest = next(reversed(revisions), None)
        if newest in rows and newest != self.state.running:
            rows[newest] = structs.replace(rows[newest], returned_to=self.state.running)
        return rows

    def _row(self, name: str, before: str, stalls: int) -> ConvergenceRow:
        revision, previous = self.state.revisions[name], self.state.revisions[before]
        tables = revision.tables_against(previous)
        found = compare(tables)
        judgement = judge(found, tables, previous.runs, (before, name), self.agent.policy, stalls)
        return ConvergenceRow(
            number=revision.number,
            revision=name,
            previous=before,
            returned_to=None,
            tasks=found.tasks,
            better=found.better,
            worse=found.worse,
            fixes=len(found.fixed),
            regressions=len(found.regressed),
            fixed=found.fixed[:_NAMED_TASKS],
            regressed=found.regressed[:_NAMED_TASKS],
            rerun=judgement.rerun[:_NAMED_TASKS],
            within_noise=found.within_noise,
            noise=found.noise,
            success_before=found.success_before,
            success_after=found.success_after,
            z=found.z,
            p_value=found.p_value,
            reading=judgement.reading,
            advice=judgement.advice,
            stalls=judgement.stalls,
            change_kind=revision.change_kind,
            change_target=revision.change_target,
        )

    def _decide(self) -> None:
        newest = next(reversed(self.state.revisions), "")
        row = self._current_rows()[newest] if self._has_a_reading(newest) else None
        if row is None or row.reading in (self.state.decided, "unknown"):
            return
        facts = structs.asdict(row) | {"reading_before": self.state.decided}
        self.state.decided = row.reading
        counts = f"of {row.tasks:,} tasks, {row.better:,} did better and {row.worse:,} worse"
        summary = f"Revision {row.revision} reads as {row.reading}: {counts}. {row.advice}"
        self.agent.decide("convergence_changed", row.revision, summary, facts)

    def _has_a_reading(self, name: str) -> bool:
        """A quick look, which spares the rows. Without a task in common the reading is unknown."""
        revision = self.state.revisions.get(name)
        previous = revision and self.state.revisions.get(revision.previous or "")
        return bool(revision and previous and not previous.runs.keys().isdisjoint(revision.runs))
