"""What every event other than a run shares."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from strop_schemas import limits
from strop_schemas.fields import Name, RedactedText, Timestamp

EVENT_TYPES: dict[str, type["Event"]] = {}


class Event(BaseModel):
    """A subclass names itself with `type: Literal["name"] = "name"`, and is then known to every reader and log."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)
    operator_only: ClassVar[bool] = True

    type: str
    agent: Name
    event_id: str = Field("", max_length=limits.NAME_CHARS, description="A repeat of it is a duplicate.")
    by: Name | None = Field(None, description="Who sent it.")
    note: RedactedText | None = Field(None, description="Why, for the record.")
    timestamp: Timestamp | None = None

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if not (name := cls.model_fields["type"]).is_required():
            EVENT_TYPES[name.default] = cls

    def to_fields(self) -> dict[str, Any]:
        """As JSON values. Defaults are left out, so that a field added later changes no logged event's hash."""
        return {"type": self.type, **self.model_dump(mode="json", exclude_defaults=True)}
