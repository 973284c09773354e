"""A logistic regression that learns from labels, and judges only while it does better than the rules."""

from math import exp, log1p, sqrt
from typing import Any, NamedTuple

from msgspec import Struct

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import Evidence
from strop_schemas.policy import Policy
from strop_schemas.rows.flaky import FlakyModelRow, Judge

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


def features(evidence: Evidence) -> dict[Any, float]:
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


class FlakyModel(Struct):
    """The numbers of River's model. Validation is progressive: every label is first predicted, then learned."""

    # Both in the order of `features`.
    weights: list[float] = []
    squared_gradients: list[float] = []
    intercept: float = 0.0
    labels: int = 0
    trials: list[Trial] = []
    ahead: bool = False

    def confidence(self, evidence: Evidence) -> float:
        """A test that never flipped is not flaky, whatever the labels were."""
        if not evidence.flips:
            return 0.0
        terms = zip(self.weights, features(evidence).values(), strict=False)
        log_odds = self.intercept + sum(weight * value for weight, value in terms)
        return min(rules.MOST_CONFIDENCE, 1 / (1 + exp(-max(log_odds, -30))))

    def learn(self, evidence: Evidence, flaky: bool, policy: Policy) -> None:
        """Both judges give one answer on a history that never flipped, so such a label teaches nothing."""
        if not evidence.flips:
            return
        model_says = self.confidence(evidence) >= policy.flaky_model_confidence
        rules_say = rules.confidence(evidence) >= policy.flaky_confidence
        self.trials.append(Trial(flaky, model_says == flaky, rules_say == flaky))
        del self.trials[:-VALIDATED_LABELS]
        self._step(features(evidence), flaky)
        self.labels += 1
        self.ahead = self._beats_rules()

    def row(self, judge: Judge) -> FlakyModelRow:
        flaky, model_right, rules_right = map(sum, zip(*self.trials, strict=True))
        count = len(self.trials)
        return FlakyModelRow(judge, self.labels, count, flaky, model_right / count, rules_right / count)

    def _step(self, values: dict[Any, float], flaky: bool) -> None:
        # A second to import, which agents without labels never pay.
        from river import linear_model, optim, utils

        optimizer = optim.AdaGrad(0.5)
        optimizer.g2.update(zip(values, self.squared_gradients, strict=False))
        regression = linear_model.LogisticRegression(optimizer, intercept_init=self.intercept, intercept_lr=0.05)
        # River has no public way to start from given weights.
        regression._weights = utils.VectorDict(dict(zip(values, self.weights, strict=False)))
        regression.learn_one(values, flaky)
        self.weights = list(map(regression.weights.__getitem__, values))
        self.squared_gradients = [optimizer.g2[name] for name in values]
        self.intercept = regression.intercept

    def _beats_rules(self) -> bool:
        """It takes a clear lead to get ahead, and any lead to stay there."""
        flaky, model_right, rules_right = map(sum, zip(*self.trials, strict=True))
        lead: int = model_right - rules_right
        if self.ahead:
            return lead > 0
        disputed = sum(trial.model_right != trial.rules_right for trial in self.trials)
        balanced: bool = min(flaky, len(self.trials) - flaky) >= LEAST_OF_EACH_LABEL
        return balanced and lead > _LEAD_IN_DEVIATIONS * sqrt(disputed)
