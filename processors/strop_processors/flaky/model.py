"""A logistic regression that learns from labels, and judges only while it does better than the rules."""

from collections import deque
from collections.abc import Hashable
from math import log1p, sqrt
from typing import Any, NamedTuple

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import Evidence
from strop_schemas.policy import Policy

VALIDATED_LABELS = 500
# Labels of only one sort would reward a model that always gives the same answer.
LEAST_OF_EACH_LABEL = 10
# A one-sided sign test at 2.5%, on the labels where only one judge was right.
_LEAD_IN_DEVIATIONS = 1.96


class Trial(NamedTuple):
    """One label, and whether each judge had it right before the model learned it."""

    flaky: bool
    model_right: bool
    rules_right: bool


def features(evidence: Evidence) -> dict[Hashable, float]:
    """Each is near 1 in size, so that no scaler has to be learned first."""
    changes = evidence.blips + evidence.double_blips + evidence.breakages
    return {
        "rules": min(rules.log_odds(evidence), 6) / 3,
        "contradicted": float(evidence.contradictions > 0),
        "contradictions": log1p(evidence.contradictions),
        "blips": log1p(evidence.blips),
        "double_blips": log1p(evidence.double_blips),
        "breakages": log1p(evidence.breakages),
        "share_of_blips": 2 * evidence.blips / max(1, changes) - 1,
        "flip_rate": 2 * sqrt(evidence.flip_rate),
        "flips_a_failure": evidence.flips / max(1, min(evidence.failures, evidence.runs - evidence.failures)) - 1,
        "steady_passes": log1p(evidence.steady_passes) / 2,
        "steady_failures": log1p(evidence.steady_failures),
        "blips_despite_steady_reruns": log1p(evidence.blips) * (evidence.steady_passes > 0),
        "has_revisions": float(evidence.has_revisions),
    }


class FlakyModel:
    """Validation is progressive: every label is first predicted, then learned."""

    __slots__ = ("ahead", "labels", "regression", "trials")

    def __init__(self) -> None:
        # A second to import, which agents without labels never pay.
        from river import linear_model, optim

        self.regression = linear_model.LogisticRegression(optim.AdaGrad(0.5), intercept_lr=0.05)
        self.trials: deque[Trial] = deque(maxlen=VALIDATED_LABELS)
        self.labels = 0
        self.ahead = False

    def confidence(self, evidence: Evidence) -> float:
        """A task that never flipped is not flaky, whatever the labels were."""
        if not evidence.flips:
            return 0.0
        return min(rules.MOST_CONFIDENCE, float(self.regression.predict_proba_one(features(evidence))[True]))

    def learn(self, evidence: Evidence, flaky: bool, policy: Policy) -> None:
        model_says = self.confidence(evidence) >= policy.flaky_model_confidence
        rules_say = rules.confidence(evidence) >= policy.flaky_confidence
        self.trials.append(Trial(flaky, model_says == flaky, rules_say == flaky))
        self.regression.learn_one(features(evidence), flaky)
        self.labels += 1
        self.ahead = self._beats_rules()

    def validation(self) -> dict[str, Any]:
        flaky, model_right, rules_right = map(sum, zip(*self.trials, strict=True))
        return {
            "labels": self.labels,
            "validated_labels": len(self.trials),
            "flaky_labels": flaky,
            "model_accuracy": model_right / len(self.trials),
            "rules_accuracy": rules_right / len(self.trials),
        }

    def _beats_rules(self) -> bool:
        """It takes a clear lead to get ahead, and any lead to stay there."""
        flaky, model_right, rules_right = map(sum, zip(*self.trials, strict=True))
        lead: int = model_right - rules_right
        if self.ahead:
            return lead > 0
        disputed = sum(trial.model_right != trial.rules_right for trial in self.trials)
        balanced: bool = min(flaky, len(self.trials) - flaky) >= LEAST_OF_EACH_LABEL
        return balanced and lead > _LEAD_IN_DEVIATIONS * sqrt(disputed)
