"""Turns an experiment's evidence into decisions."""

from typing import TYPE_CHECKING, Any

from strop_processors.experiments.allocation import adaptive_weights, shifts_materially
from strop_processors.experiments.arm import Arm, ArmStatus
from strop_processors.experiments.checks import checklist, gate_checks
from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.holds import find_hold
from strop_processors.experiments.report import experiment_row, figures
from strop_processors.experiments.slots import Cycle, Slot
from strop_processors.experiments.ties import cheapest
from strop_schemas.decision import Decision

if TYPE_CHECKING:
    from strop_processors.agent import Agent

# A win is looked for after every run, and all else after this many, or a hundredth more.
REVIEW_RUNS = 20
_MOST_REVIEW_RUNS = 200
# Refreshed weights and points of history grow further apart, so their number is logarithmic in the runs.
REFRESH_GROWTH = 1.05
CHECKPOINT_GROWTH = 1.25


class Arbiter:
    def __init__(self, agent: "Agent") -> None:
        self.agent = agent
        self.slots: dict[str, Slot] = {}
        self.cycle = Cycle()

    def decide(
        self, kind: str, experiment: Experiment, arm: Arm | None, summary: str, evidence: dict[str, Any], **about: Any
    ) -> Decision:
        subject = experiment.name
        if arm is not None:
            subject, about["strategy"] = f"{subject}/{arm.name}", arm.name
        about |= {"slot": experiment.plan.slot, "experiment": experiment.name}
        return self.agent.decide(kind, subject, summary, evidence, **about)

    def case_for(self, experiment: Experiment, arm: Arm) -> dict[str, Any]:
        """The evidence of a decision about one challenger."""
        checks = gate_checks(experiment, arm, self.agent.policy, self.cycle)
        return figures(experiment) | {"baseline": experiment.plan.baseline, "checks": checklist(checks)}

    def start(self, experiment: Experiment, by: str | None) -> None:
        plan = experiment.plan
        slot = self.slots[plan.slot] = Slot(plan.slot, plan.baseline, experiment.sample.baseline.config, experiment)
        summary = (
            f"{plan.name} started: {', '.join(arm.name for arm in experiment.challengers)} against {plan.baseline}"
        )
        evidence = {"plan": plan, "by": by} | slot.as_evidence()
        self.decide("experiment_started", experiment, None, summary, evidence)
        experiment.next_review = experiment.next_checkpoint = REVIEW_RUNS

    def review(self, experiment: Experiment) -> None:
        sample, max_sample = experiment.sample, experiment.plan.max_sample
        wait = min(max(REVIEW_RUNS, sample.runs // 100), _MOST_REVIEW_RUNS)
        experiment.next_review = sample.runs + (min(wait, max_sample - sample.size) if max_sample else wait)
        sample.forget_old_units()
        self._review_hold(experiment)
        if experiment.hold is None and sample.size >= experiment.min_sample:
            self._review_arms(experiment)
        if experiment.result:
            return
        if max_sample and sample.size >= max_sample:
            result = "won" if experiment.status == "won" else "inconclusive"
            ending = "with a winner" if result == "won" else "undecided"
            self.end(experiment, result, f"it reached its maximum sample of {max_sample:,} {ending}")
            return
        if experiment.plan.allocation == "adaptive" and sample.runs >= experiment.next_refresh and not experiment.hold:
            self._refresh_weights(experiment)
        if sample.runs >= experiment.next_checkpoint:
            experiment.next_checkpoint = int(sample.runs * CHECKPOINT_GROWTH)
            self._checkpoint(experiment)

    def reexamine(self, experiment: Experiment, arm: Arm, evidence_before: float, run_id: str, by: str | None) -> None:
        """A run on which this arm's win rests has been corrected."""
        evidence = experiment.win_evidence(arm)
        if evidence <= experiment.needed and evidence < evidence_before - 1e-9:
            self._withdraw_win(experiment, arm, f"with run {run_id} corrected", corrected_run=run_id, by=by)

    def take_out(self, experiment: Experiment, arm: Arm, status: ArmStatus, reason: str) -> None:
        experiment.take_out(arm, status)
        slot = self.slots[experiment.plan.slot]
        if not experiment.challengers:
            slot.experiment = None
        summary = f"{arm.name} is dropped from {experiment.name}: {reason}"
        evidence = figures(experiment) | {"status": status} | slot.as_evidence()
        self.decide("strategy_dropped", experiment, arm, summary, evidence)
        if not experiment.challengers:
            self.end(experiment, "baseline_kept", f"no challenger is left, so {experiment.plan.baseline} stays")

    def end(self, experiment: Experiment, result: str, reason: str, **evidence: Any) -> None:
        slot = self.slots[experiment.plan.slot]
        slot.experiment = None
        experiment.result, experiment.summary = result, reason
        evidence |= {"result": result, "reason": reason} | figures(experiment) | slot.as_evidence()
        summary, strategy = f"{experiment.name} ended: {reason}", experiment.cheaper or slot.strategy
        decision = self.decide("experiment_ended", experiment, None, summary, evidence, strategy=strategy)
        experiment.ended_seq = decision.seq
        if all(arm.status != "won" for arm in experiment.challengers):
            experiment.sample.close_to_corrections()
        self._checkpoint(experiment)
        self.report(experiment)

    def report(self, experiment: Experiment) -> None:
        self.agent.report("experiment", experiment.name, experiment_row(experiment, self.cycle))

    def _review_hold(self, experiment: Experiment) -> None:
        before = experiment.hold
        experiment.hold = hold = find_hold(experiment.sample, experiment.challengers, held=before is not None)
        if hold and (before is None or before.cause != hold.cause):
            evidence = figures(experiment) | {"cause": hold.cause, "reason": hold.reason}
            self.decide("experiment_held", experiment, None, f"{experiment.name} is held: {hold.reason}", evidence)
        elif before and not hold:
            summary = f"{experiment.name} goes on: the cause of its hold has cleared"
            self.decide("experiment_resumed", experiment, None, summary, figures(experiment) | {"cause": before.cause})

    def _review_arms(self, experiment: Experiment) -> None:
        winners = [arm for arm in experiment.challengers if arm.status == "testing" and experiment.wins(arm)]
        for arm in experiment.best_first(winners) if winners else ():
            self._declare_win(experiment, arm)
        for arm in experiment.challengers[:]:
            if reason := experiment.loses(arm):
                self.take_out(experiment, arm, "dropped", f"{reason} {experiment.plan.baseline}")
        if experiment.challengers and all(map(experiment.ties, experiment.challengers)):
            for arm in experiment.challengers:
                if arm.status == "won":
                    self._withdraw_win(experiment, arm, "with later runs showing a tie")
            best = cheapest(experiment.sample.baseline, experiment.challengers)
            experiment.cheaper = best.strategy
            reason = f"a tie, with scores within {100 * experiment.policy.tie_margin:g} points; {best.words}"
            self.end(experiment, "tie", reason, cheaper=best.strategy, measure=best.measure, saving=best.saving)

    def _declare_win(self, experiment: Experiment, arm: Arm) -> None:
        arm.status = "won"
        confidence, gain = experiment.confidence(experiment.win_evidence(arm)), experiment.gain(arm.score.effect or 0.0)
        summary = (
            f"{arm.name} beats {experiment.plan.baseline} in {experiment.name} by {100 * gain:.1f} points of score, "
            f"with confidence {confidence:.3f} after {experiment.sample.runs:,} runs"
        )
        self.decide("experiment_won", experiment, arm, summary, self.case_for(experiment, arm), confidence=confidence)
        self._checkpoint(experiment)

    def _withdraw_win(self, experiment: Experiment, arm: Arm, why: str, **evidence: Any) -> None:
        arm.status = "testing"
        confidence = experiment.confidence(experiment.win_evidence(arm))
        summary = f"{arm.name} no longer wins {experiment.name}: {why}, confidence is {confidence:.3f}"
        evidence |= self.case_for(experiment, arm)
        self.decide("win_withdrawn", experiment, arm, summary, evidence, confidence=confidence)

    def _refresh_weights(self, experiment: Experiment) -> None:
        experiment.next_refresh = int(experiment.sample.runs * REFRESH_GROWTH)
        weights = adaptive_weights(experiment.sample.baseline, experiment.challengers)
        if shifts_materially(experiment.weights, weights):
            before, experiment.weights = experiment.weights, weights
            shares = ", ".join(f"{name} {weight:.0%}" for name, weight in weights.items())
            evidence = figures(experiment) | {"before": before} | self.slots[experiment.plan.slot].as_evidence()
            self.decide("weights_refreshed", experiment, None, f"{experiment.name} now draws {shares}", evidence)

    def _checkpoint(self, experiment: Experiment) -> None:
        point = figures(experiment) | {"experiment": experiment.name, "timestamp": self.agent.timestamp}
        self.agent.report("experiment_history", f"{experiment.name}/{experiment.sample.runs}", point)
