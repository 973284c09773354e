"""The learner that measures an agent against its baseline, and writes a report when a tick closes a cycle."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from msgspec import Struct, field

from strop_processors.cycles.tally import Tally
from strop_processors.cycles.target import target_of
from strop_processors.experiments.learner import Experiments
from strop_processors.late_scores import Correction
from strop_processors.learner import Learner, Report
from strop_processors.opportunities.learner import Opportunities
from strop_processors.patterns.learner import Patterns
from strop_processors.regressions.learner import DETECTED, IMPROVED, RECOVERED, Regressions
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.cycles import CycleFailed, Tick
from strop_schemas.rows.cycles import AgentRow, CycleRow

# The recent runs are those since the oldest of the last few checkpoints: 500 to 749 of them.
_CHECKPOINT_RUNS, _CHECKPOINTS = 250, 3
# Limits on what one cycle's report counts and lists.
_PATTERNS, _LISTED = 1_000, 20


class Checkpoint(Struct):
    """The tally of all the agent's runs up to a place."""

    place: int = 0
    tally: Tally = Tally()


class OpenCycle(Struct):
    start: Checkpoint = field(default_factory=Checkpoint)
    started_at: datetime | None = None
    patterns: dict[str, None] = {}
    patterns_detected: int = 0
    applied: list[str] = []
    rolled_back: list[str] = []
    drifts: list[str] = []
    is_failing: bool = False


class CyclesState(Struct):
    total: Tally = Tally()
    checkpoints: list[Checkpoint] = field(default_factory=lambda: [Checkpoint()])
    # Until a tick fixes its end, the baseline takes in every run, so the order of the first runs cannot matter.
    baseline_start: Checkpoint = field(default_factory=Checkpoint)
    baseline_end: Checkpoint | None = None
    baseline_fixed_at: datetime | None = None
    cycle: OpenCycle = field(default_factory=OpenCycle)
    live_experiments: dict[str, None] = {}
    completed: int = 0
    failed: int = 0
    last_failure: str | None = None
    last_failure_at: datetime | None = None


class Cycles(Learner[CyclesState]):
    """Cycle N lies between ticks N - 1 and N. What a tick makes other learners decide belongs to the next cycle."""

    name = "cycles"
    needs = (Patterns, Experiments, Opportunities, Regressions)
    hears = (
        *("pattern_detected", "pattern_merged", "experiment_started", "experiment_ended"),
        *("strategy_applied", "strategy_rolled_back", DETECTED, RECOVERED, IMPROVED),
    )

    def learn(self, runs: Runs) -> None:
        if not len(runs):
            return
        state, patterns = self.state, self.state.cycle.patterns
        running = state.total.running(runs)
        ends = range(_CHECKPOINT_RUNS - int(state.total.runs) % _CHECKPOINT_RUNS, len(runs) + 1, _CHECKPOINT_RUNS)
        for end in ends[-_CHECKPOINTS:]:
            state.checkpoints.append(Checkpoint(runs.places[end - 1], Tally._make(running[:, end].tolist())))
        del state.checkpoints[:-_CHECKPOINTS]
        state.total = Tally._make(running[:, -1].tolist())
        for pattern_id in dict.fromkeys(runs.pattern_ids[~runs.success].tolist()):
            if pattern_id and len(patterns) < _PATTERNS:
                patterns[pattern_id] = None

    def hear(self, decision: Decision) -> None:
        cycle = self.state.cycle
        match decision.kind:
            case "pattern_detected":
                cycle.patterns_detected += 1
            case "pattern_merged":
                cycle.patterns.pop(decision.subject, None)
            case "experiment_started":
                self.state.live_experiments[decision.experiment or ""] = None
            case "experiment_ended":
                self.state.live_experiments.pop(decision.experiment or "", None)
            case "strategy_applied":
                cycle.applied = [*cycle.applied, decision.strategy or ""][:_LISTED]
            case "strategy_rolled_back":
                cycle.rolled_back = [*cycle.rolled_back, decision.strategy or ""][:_LISTED]
            case _:
                cycle.drifts = [*cycle.drifts, decision.summary][:_LISTED]

    def check(self, event: Event) -> None:
        if isinstance(event, Tick) and event.cycle not in (None, self.state.completed + 1):
            raise BadEvent(f"the tick is for cycle {event.cycle}, but the open one is {self.state.completed + 1}")

    def handle(self, event: Event | Correction) -> None:
        state = self.state
        if isinstance(event, Tick):
            self._close_cycle(event)
        elif isinstance(event, CycleFailed):
            state.failed += 1
            state.last_failure, state.last_failure_at, state.cycle.is_failing = event.cause, event.timestamp, True
        elif isinstance(event, Correction) and (run := event.after) and event.before:
            self._relabel(event.run_place or 0, event.before.success - run.success, run.error is not None)

    def reports(self) -> Iterable[Report]:
        state, policy, baseline, regressions = self.state, self.agent.policy, self._baseline(), self.read(Regressions)
        improvement = self._improvement(state.checkpoints[0])
        row = AgentRow(
            total=state.total.measures(baseline, policy),
            recent=state.total.since(state.checkpoints[0].tally).measures(baseline, policy),
            baseline=baseline.measures(baseline, policy),
            improvement=improvement[0] if improvement else None,
            trend=regressions.trend(),
            task_mix_effect=regressions.task_mix_effect(),
            cycles_completed=state.completed,
            cycles_failed=state.failed,
            cycle_seconds=policy.cycle_seconds,
            retries=policy.retries,
            last_cycle_at=state.cycle.started_at,
            last_failure=state.last_failure,
            last_failure_at=state.last_failure_at,
            cycle_is_failing=state.cycle.is_failing,
        )
        return (Report(AgentRow.KIND, "", row),)

    def adopt(self, decisions: Sequence[Decision]) -> None:
        self.state.live_experiments = {}
        for decision in decisions:
            if decision.kind in ("experiment_started", "experiment_ended"):
                self.hear(decision)

    def _baseline(self) -> Tally:
        state = self.state
        return (state.baseline_end.tally if state.baseline_end else state.total).since(state.baseline_start.tally)

    def _improvement(self, start: Checkpoint) -> tuple[float, float] | None:
        """Of the runs since a checkpoint, less any that are in the baseline."""
        if (end := self.state.baseline_end) is None:
            return None
        later = self.state.total.since(max(start, end, key=lambda it: it.place).tally)
        return later.improvement(self._baseline(), self.agent.policy)

    def _relabel(self, place: int, failures: int, has_error: bool) -> None:
        """The reports of closed cycles stand as they were written."""
        state = self.state
        state.total = state.total.relabelled(failures, has_error)
        for checkpoint in (*state.checkpoints, state.baseline_start, state.baseline_end, state.cycle.start):
            if checkpoint and checkpoint.tally.runs and checkpoint.place >= place:
                checkpoint.tally = checkpoint.tally.relabelled(failures, has_error)

    def _close_cycle(self, tick: Tick) -> None:
        state, cycle, policy, baseline = self.state, self.state.cycle, self.agent.policy, self._baseline()
        if state.baseline_end is None and baseline.runs >= policy.baseline_runs:
            state.baseline_end, state.baseline_fixed_at = self._checkpoint(), tick.timestamp
        # A quiet cycle alone would say little, so the recent runs stand in for it.
        improvement = self._improvement(min(cycle.start, state.checkpoints[0], key=lambda it: it.place))
        fixed_at = state.baseline_fixed_at
        days = max(0.0, (tick.timestamp - fixed_at) / timedelta(days=1)) if fixed_at else None
        row = CycleRow(
            started_at=cycle.started_at,
            ended_at=tick.timestamp,
            own=state.total.since(cycle.start.tally).measures(baseline, policy),
            baseline=baseline.measures(baseline, policy),
            trend=self.read(Regressions).trend(),
            target=target_of(improvement, days, policy),
            patterns_analysed=len(cycle.patterns),
            patterns_detected=cycle.patterns_detected,
            live_experiments=list(state.live_experiments),
            applied=cycle.applied,
            rolled_back=cycle.rolled_back,
            drifts=cycle.drifts,
            opportunities=self.read(Opportunities).current()[:_LISTED],
        )
        state.completed += 1
        self.agent.report(CycleRow.KIND, str(state.completed), row)
        state.cycle = OpenCycle(self._checkpoint(), tick.timestamp)
        if tick.new_baseline:
            state.baseline_start, state.baseline_end, state.baseline_fixed_at = self._checkpoint(), None, None

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.agent.place, self.state.total)
