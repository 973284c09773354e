"""One experiment, and what its evidence shows under a policy."""

from collections.abc import Mapping

from strop_processors.experiments.allocation import adaptive_weights, normalised
from strop_processors.experiments.arm import Arm, ArmStatus
from strop_processors.experiments.draws import Draw
from strop_processors.experiments.holds import Hold
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.sample import Sample
from strop_processors.outcomes.bet import WORSE
from strop_processors.outcomes.evidence import confidence_of, evidence_needed
from strop_schemas.policy import Policy
from strop_schemas.strategies import Config, LiveExperiment

# Dropping is final and has two grounds, so each needs this many times the wealth that a win does.
DROP_CAUTION = 4


class Experiment:
    def __init__(self, plan: Plan, configs: Mapping[str, Config], policy: Policy) -> None:
        self.plan = plan
        self.name = plan.name
        self.sample = Sample(plan, configs)
        self.challengers = list(self.sample.challengers)
        adaptive = plan.allocation == "adaptive"
        self.weights = adaptive_weights(self.sample.baseline, self.challengers) if adaptive else normalised(plan.split)
        self.hold: Hold | None = None
        # Set once it has ended.
        self.result: str | None = None
        self.summary = ""
        self.cheaper: str | None = None
        self.ended_seq = 0
        self.next_review = self.next_refresh = self.next_checkpoint = 0
        self.obey(policy)

    def obey(self, policy: Policy) -> None:
        """Take the thresholds from the policy. Those of an experiment that has ended stay as they were."""
        self.policy = policy
        self.needed = evidence_needed(policy.min_confidence, len(self.sample.challengers))
        self.needed_to_drop = evidence_needed(policy.min_confidence, DROP_CAUTION * len(self.sample.challengers))
        self.min_sample = self.plan.min_sample or min(policy.min_sample, self.plan.max_sample or policy.min_sample)
        self.tie_margin = policy.tie_margin * self.sample.usual_bonus

    @property
    def status(self) -> str:
        if self.result:
            return "ended"
        if self.hold:
            return "held"
        return "won" if any(arm.status == "won" for arm in self.challengers) else "running"

    def confidence(self, evidence: float) -> float:
        return confidence_of(evidence, len(self.sample.challengers))

    def win_evidence(self, arm: Arm) -> float:
        """Both claims must fall for a win, so the weaker evidence counts, and they need not share the error budget."""
        return min(arm.score.evidence(), arm.outcome.evidence(-self.policy.success_margin))

    def wins(self, arm: Arm) -> bool:
        return arm.score.reaches(self.needed) and arm.outcome.reaches(self.needed, -self.policy.success_margin)

    def has_new_winner(self, draw: Draw) -> bool:
        """Among the challengers that this draw bears on. It is asked after every run."""
        for side in draw.sides:
            arm = side.challenger
            if arm.score.total > 0.0 and arm.status == "testing" and self.wins(arm):
                return self.hold is None and self.sample.size >= self.min_sample
        return False

    def loses(self, arm: Arm) -> str | None:
        """Why the challenger can no longer win."""
        if arm.outcome.reaches(self.needed_to_drop, -self.policy.success_margin, WORSE):
            return f"its {self.plan.outcome} is more than {100 * self.policy.success_margin:g} points below"
        return "it scores below" if arm.score.reaches(self.needed_to_drop, side=WORSE) else None

    def ties(self, arm: Arm) -> bool:
        return (
            self.tie_margin > 0.0
            and arm.score.reaches(self.needed, self.tie_margin, WORSE)
            and arm.score.reaches(self.needed, -self.tie_margin)
            and not self.wins(arm)
        )

    def gain(self, effect: float) -> float:
        """A difference in score, on the scale on which a success at the usual speed and cost is 1."""
        return effect / self.sample.usual_bonus

    def best_first(self, arms: list[Arm]) -> list[Arm]:
        return sorted(arms, key=lambda arm: -(arm.score.effect or 0.0))

    def take_out(self, arm: Arm, status: ArmStatus) -> None:
        arm.status = status
        self.challengers.remove(arm)
        self.sample.reset_draws()
        if self.plan.allocation == "adaptive" and self.challengers:
            self.weights = adaptive_weights(self.sample.baseline, self.challengers)
        else:
            self.weights = normalised({name: weight for name, weight in self.weights.items() if name != arm.name})

    def served(self) -> LiveExperiment:
        configs = {name: self.sample.arms[name].config for name in self.weights}
        return LiveExperiment(self.name, self.plan.baseline, self.weights, configs, self.plan.sticky)
