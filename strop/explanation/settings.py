"""The policy that a decision was made under, and who set each part of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from strop_schemas.policy import Policy
from strop_schemas.policy.base import PolicyGroup
from strop_schemas.policy.cycles import CycleSettings
from strop_schemas.policy.flaky import FlakySettings
from strop_schemas.policy.gate import GateSettings
from strop_schemas.policy.lessons import LessonSettings
from strop_schemas.policy.patterns import PatternSettings

if TYPE_CHECKING:
    from strop_streams.store import Store

# By the first word of a decision's kind.
_GROUPS: dict[str, type[PolicyGroup]] = {
    **dict.fromkeys(("experiment", "strategy", "proposal", "weights", "win"), GateSettings),
    **dict.fromkeys(("flaky", "task", "convergence"), FlakySettings),
    **dict.fromkeys(("drift", "recommendation"), CycleSettings),
    "pattern": PatternSettings,
    "lesson": LessonSettings,
}
_LAST_SET = """
    SELECT name, operator, time FROM events ARRAY JOIN JSONExtractKeys(body) AS name
    WHERE agent = {agent:String} AND type = 'policy_set' AND place <= {place:UInt64}
    ORDER BY place DESC LIMIT 1 BY name
"""


@dataclass
class Setting:
    name: str
    value: Any
    description: str | None
    # Whether it is among those that this kind of decision obeys.
    is_relevant: bool
    # When an operator last set it; None if it is the default. An event need not say who sent it.
    set_at: str | None
    set_by: str | None


def settings_of(store: "Store", decision: Mapping[str, Any], evidence: Mapping[str, Any]) -> list[Setting]:
    last_set = {row["name"]: row for row in store.query(_LAST_SET, agent=decision["agent"], place=decision["place"])}
    relevant = _relevant(decision["kind"], evidence)
    return [
        Setting(
            name,
            value,
            Policy.model_fields[name].description if name in Policy.model_fields else None,
            name in relevant,
            last_set.get(name, {}).get("time"),
            last_set.get(name, {}).get("operator"),
        )
        for name, value in evidence["policy"].items()
    ]


def _relevant(kind: str, evidence: Mapping[str, Any]) -> Collection[str]:
    if kind == "policy_changed":
        return list(evidence["before"])
    return _GROUPS.get(kind.partition("_")[0], PolicyGroup).model_fields
