"""Who says how likely a task is to be flaky: the rules, or the model once it has earned it."""

from typing import TYPE_CHECKING

from strop_processors.flaky import rules
from strop_processors.flaky.evidence import Evidence
from strop_processors.flaky.model import FlakyModel
from strop_schemas.policy import Policy

if TYPE_CHECKING:
    from strop_processors.agent import Agent

RULES, MODEL = "rules", "model"


class Judge:
    __slots__ = ("model", "name")

    def __init__(self) -> None:
        self.model: FlakyModel | None = None
        self.name = RULES

    def confidence(self, evidence: Evidence) -> float:
        return self.model.confidence(evidence) if self.model and self.name == MODEL else rules.confidence(evidence)

    def threshold(self, policy: Policy) -> float:
        return policy.flaky_model_confidence if self.name == MODEL else policy.flaky_confidence

    def learn(self, evidence: Evidence, flaky: bool, agent: "Agent") -> None:
        """Both judges give one answer on a history that never flipped, so such a label teaches nothing."""
        if evidence.flips:
            self.model = self.model or FlakyModel()
            self.model.learn(evidence, flaky, agent.policy)

    def appoint(self, agent: "Agent") -> bool:
        """Hand over to whichever should judge now, and say whether that is a change."""
        if self.model is None:
            return False
        name = MODEL if self.model.ahead and agent.policy.flaky_model else RULES
        changed, self.name = name != self.name, name
        validation = self.model.validation()
        agent.report("flaky_model", "", validation | {"judge": name})
        if changed:
            scores = f"model {validation['model_accuracy']:.0%}, rules {validation['rules_accuracy']:.0%}"
            reason = scores if agent.policy.flaky_model else "the model is switched off"
            summary = f"Flaky tasks are now judged by the {name}: {reason}"
            agent.decide("flaky_judge_changed", "flaky_model", summary, validation | {"judge": name})
        return changed
