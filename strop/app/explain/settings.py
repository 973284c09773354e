"""The policy that a decision was made under, and who set each part of it."""

from datetime import datetime
from typing import Any

from pydantic import Field

from strop.app.core import Result, Session
from strop_schemas.decision import Decision
from strop_schemas.policy import Policy
from strop_schemas.policy.base import PolicyGroup
from strop_schemas.policy.cycles import CycleSettings
from strop_schemas.policy.flaky import FlakySettings
from strop_schemas.policy.gate import GateSettings
from strop_schemas.policy.lessons import LessonSettings
from strop_schemas.policy.patterns import PatternSettings
from strop_schemas.policy.regressions import RegressionSettings

# By the first word of a decision's kind.
_GROUPS: dict[str, type[PolicyGroup]] = {
    **dict.fromkeys(("experiment", "strategy", "proposal", "weights", "win", "ramp", "table"), GateSettings),
    **dict.fromkeys(("flaky", "task", "convergence"), FlakySettings),
    **dict.fromkeys(("regression", "improvement"), RegressionSettings),
    "recommendation": CycleSettings,
    "pattern": PatternSettings,
    "lesson": LessonSettings,
}
_LAST_SET = """
    SELECT name, operator AS set_by, time AS set_at FROM events ARRAY JOIN JSONExtractKeys(body) AS name
    WHERE agent = {agent:String} AND type = 'policy_set' AND place <= {place:UInt64}
    ORDER BY place DESC LIMIT 1 BY name
"""


class Setting(Result):
    name: str
    value: Any
    description: str | None
    is_relevant: bool = Field(description="Whether it is among those that this kind of decision obeys.")
    set_at: datetime | None = Field(None, description="When an operator last set it. Null if it is the default.")
    set_by: str | None = None


def settings_of(session: Session, decision: Decision) -> list[Setting]:
    last_set = {row.pop("name"): row for row in session.query(_LAST_SET, agent=decision.agent, place=decision.place)}
    group = _GROUPS.get(decision.kind.partition("_")[0], PolicyGroup)
    relevant = decision.evidence["before"] if decision.kind == "policy_changed" else group.model_fields
    return [
        Setting(
            name=name,
            value=value,
            description=Policy.model_fields[name].description if name in Policy.model_fields else None,
            is_relevant=name in relevant,
            **last_set.get(name, {}),
        )
        for name, value in decision.evidence["policy"].items()
    ]
