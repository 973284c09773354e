"""The event that changes an agent's policy."""

from typing import Any, Literal

from pydantic import ConfigDict, model_validator

from strop_schemas.events.base import Event
from strop_schemas.policy import RETIRED_SETTINGS
from strop_schemas.policy.profiles import expand_profile
from strop_schemas.policy.ranges import checked_settings


class PolicySet(Event):
    """Its further fields are the settings to change, by their names in `Policy`. A `profile` becomes its numbers."""

    model_config = ConfigDict(extra="allow")

    type: Literal["policy_set"] = "policy_set"

    @model_validator(mode="before")
    @classmethod
    def _check_settings(cls, fields: dict[str, Any]) -> dict[str, Any]:
        fields = expand_profile(fields)
        changes = {name: value for name, value in fields.items() if name not in cls.model_fields}
        if not changes:
            raise ValueError("policy_set names no setting")
        return fields | checked_settings(_in_force(changes))

    @property
    def changes(self) -> dict[str, Any]:
        return _in_force(self.model_extra or {})


def _in_force(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in RETIRED_SETTINGS}
