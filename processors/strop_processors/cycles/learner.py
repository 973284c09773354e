"""The learner that measures an agent against its baseline, and writes a report when a tick closes a cycle."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from strop_processors.cycles.drift import Level
from strop_processors.cycles.stretches import Stretches
from strop_processors.cycles.tally import NO_RUNS, Tally
from strop_processors.cycles.trend import TREND_CYCLES, trend_of
from strop_processors.experiments.learner import Experiments
from strop_processors.learner import Findings, Learner, Report
from strop_processors.opportunities.learner import Opportunities
from strop_processors.patterns.learner import Patterns
from strop_schemas.decision import Decision
from strop_schemas.errors import BadEvent
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.events.cycles import CycleFailed, Tick
from strop_schemas.events.policy import PolicySet
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# Limits on what one cycle's report counts and lists.
_PATTERNS = 10_000
_LISTED = 20
_NOTED_KINDS = {
    "pattern_detected": "patterns_detected",
    "strategy_applied": "applied",
    "strategy_rolled_back": "rolled_back",
}


class Cycles(Learner):
    """Cycle N lies between ticks N - 1 and N. What a tick makes other learners decide belongs to the next cycle."""

    __slots__ = (
        *("block", "block_runs", "completed", "failed", "history", "last_failure", "last_tick", "levels", "noted"),
        *("patterns", "stretches", "target_since", "trend"),
    )

    def __init__(self, agent: "Agent") -> None:
        super().__init__(agent)
        self.block, self.stretches = Tally(), Stretches()
        self.block_runs = 1
        self.completed = self.failed = 0
        self.last_tick: datetime | None = None
        self.last_failure: dict[str, Any] | None = None
        self.target_since: datetime | None = None
        self.trend: str | None = None
        self.history: list[Tally] = []
        self.levels: dict[str, Level] = {}
        self.patterns: dict[str, None] = {}
        self.noted: dict[str, list[str]] = {}

    def skim(self, runs: Sequence[Run]) -> bool:
        done = 0
        while done < len(runs):
            taken = runs[done : done + max(1, self.block_runs - self.block.runs)]
            self.block.add(taken)
            done += len(taken)
            if self.block.runs >= self.block_runs:
                self._close_block()
        return True

    def learn_failure(self, run: Run, findings: Findings) -> None:
        if findings.pattern_id and len(self.patterns) < _PATTERNS:
            self.patterns[findings.pattern_id] = None

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        """The reports of closed cycles stand as they were written."""
        if before.success == after.success:
            return
        self._close_block()
        age = self.agent.recent_runs.age(after.run_id)
        for tally in self.stretches.holding(-1 if age is None else self.stretches.total.runs - 1 - age):
            tally.relabel(after.success, after.error is not None)

    def check(self, event: Event) -> None:
        if isinstance(event, Tick) and event.cycle not in (None, self.completed + 1):
            raise BadEvent(f"the tick is for cycle {event.cycle}, but the open one is {self.completed + 1}")

    def handle(self, event: Event) -> None:
        if isinstance(event, Tick):
            self._close_cycle(event)
        elif isinstance(event, CycleFailed):
            self.failed += 1
            self.last_failure = {"at": event.timestamp, "cause": event.cause, "cycle": self.completed + 1}
        elif isinstance(event, PolicySet):
            self._close_block()

    def hear(self, decision: Decision) -> None:
        if topic := _NOTED_KINDS.get(decision.kind):
            noted = self.noted.setdefault(topic, [])
            if len(noted) < _PATTERNS:
                noted.append(decision.strategy or decision.subject)

    def reports(self) -> Iterable[Report]:
        stretches, block, policy = self.stretches, self.block, self.agent.policy
        baseline = stretches.baseline if stretches.baseline_is_set else Tally.of((stretches.baseline, block))
        total, recent = Tally.of((stretches.total, block)), Tally.of((*stretches.recent, block))
        overall = total.measures(baseline, policy)
        row = overall | {
            "recent": overall if recent.runs == total.runs else recent.measures(baseline, policy),
            "baseline": overall if baseline.runs == total.runs else baseline.measures(baseline, policy),
            "improvement": self._improvement(recent),
            "trend": self.trend,
            "cycles_completed": self.completed,
            "cycles_failed": self.failed,
            "last_cycle_at": self.last_tick,
            "last_failure": self.last_failure,
            "cycle_seconds": policy.cycle_seconds,
            "retries": policy.retries,
        }
        return (Report("agent", "", row),)

    def footprint(self) -> int:
        return 300 * len(self.history) + 1_600 * len(self.levels) + 100 * len(self.patterns)

    def _close_block(self) -> None:
        self.block_runs = self.stretches.close(self.block, self.agent.policy.baseline_runs)
        self.block = Tally()

    def _close_cycle(self, tick: Tick) -> None:
        self._close_block()
        stretches, policy = self.stretches, self.agent.policy
        cycle, baseline = stretches.cycle, stretches.baseline
        stretches.baseline_is_set |= baseline.runs >= policy.min_sample
        if stretches.baseline_is_set and self.target_since is None:
            self.target_since = tick.timestamp
        if cycle.runs:
            self.history = [*self.history, cycle][-TREND_CYCLES:]
            self.trend = trend_of([(past.score(baseline, policy), past.runs) for past in self.history])
        self.completed += 1
        row = cycle.measures(baseline, policy) | {
            "started_at": self.last_tick,
            "ended_at": tick.timestamp,
            "baseline": baseline.measures(baseline, policy),
            "trend": self.trend,
            "drifts": self._drifts(cycle),
            **self._progress(tick.timestamp),
            # Less those that have since merged into another.
            "patterns_analysed": len(self.patterns.keys() & self.agent.learner(Patterns).patterns.keys()),
            "patterns_detected": len(self.noted.get("patterns_detected", ())),
            "live_experiments": [experiment.name for experiment in self.agent.learner(Experiments).live()],
            "applied": self.noted.get("applied", [])[:_LISTED],
            "rolled_back": self.noted.get("rolled_back", [])[:_LISTED],
            "opportunities": self.agent.learner(Opportunities).current()[:_LISTED],
        }
        self.agent.report("cycle", str(self.completed), row)
        self.last_tick, stretches.cycle, self.patterns, self.noted = tick.timestamp, NO_RUNS, {}, {}
        if tick.new_baseline:
            stretches.restart_baseline()
            self.target_since, self.trend, self.history = None, None, []
        self._close_block()

    def _improvement(self, latest: Tally) -> float | None:
        """Of the score, as a share of the baseline's. None until there are runs after the baseline."""
        stretches, policy = self.stretches, self.agent.policy
        baseline = stretches.baseline
        later_runs = stretches.total.runs + self.block.runs - stretches.baseline_start - baseline.runs
        if not stretches.baseline_is_set or not later_runs or not (start := baseline.score(baseline, policy)):
            return None
        return latest.score(baseline, policy) / start - 1

    def _progress(self, now: datetime) -> dict[str, Any]:
        policy, stretches = self.agent.policy, self.stretches
        target = {"target_improvement": policy.target_improvement, "target_days": policy.target_days}
        # A quiet cycle alone would say little.
        latest = max(stretches.cycle, Tally.of(stretches.recent), key=lambda tally: tally.runs)
        later_runs = stretches.total.runs - stretches.baseline_start - stretches.baseline.runs
        improvement = self._improvement(stretches.cycle if stretches.cycle.runs == later_runs > 0 else latest)
        if improvement is None or self.target_since is None:
            return target
        days = max(0.0, (now - self.target_since) / timedelta(days=1))
        progress = improvement / policy.target_improvement
        on_track = progress >= min(1.0, days / policy.target_days)
        return target | {"improvement": improvement, "progress": progress, "days": days, "on_track": on_track}

    def _drifts(self, cycle: Tally) -> list[str]:
        summaries = []
        for measure, amount, runs in (
            ("duration_ms", cycle.duration_ms, cycle.timed),
            ("cost_usd", cycle.cost_usd, cycle.costed),
        ):
            if runs and (shift := self.levels.setdefault(measure, Level()).add(amount, runs)):
                direction = "rose" if shift.after > shift.before else "fell"
                summary = f"Mean {measure} {direction} from {shift.before:,.6g} to {shift.after:,.6g}"
                self.agent.decide("drift_detected", measure, summary, shift._asdict() | {"cycle": self.completed})
                summaries.append(summary)
        return summaries
