"""What is kept of input that could not be accepted."""

from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator

from strop_schemas import limits
from strop_schemas.events.base import Event
from strop_schemas.redaction import redact

RAW_CHARS = 64_000


class Rejection(Event):
    """Logged in the bad event's place, so that `rejected_events` can be rebuilt. No learner sees it."""

    operator_only: ClassVar[bool] = False

    type: Literal["rejected"] = "rejected"
    agent: str = Field("", max_length=limits.NAME_CHARS)
    origin: str
    cause: str
    raw: str = ""

    @field_validator("origin", "cause")
    @classmethod
    def _redact_text(cls, text: str) -> str:
        return redact(text, limits.TEXT_CHARS)

    @field_validator("raw")
    @classmethod
    def _redact_raw(cls, raw: str) -> str:
        return redact(raw, RAW_CHARS)

    @classmethod
    def of(cls, raw: bytes, cause: object, origin: str, event_id: str = "") -> Self:
        text = raw[: limits.RAW_EVENT_BYTES].decode(errors="backslashreplace")
        return cls(origin=origin, cause=str(cause), raw=text, event_id=event_id)
