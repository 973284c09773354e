"""What is kept of input that could not be accepted."""

import re
from typing import ClassVar, Literal, Self

import msgspec
from pydantic import Field, field_validator

from strop_schemas import limits
from strop_schemas.events.base import Event
from strop_schemas.redaction import redact, redact_record

RAW_CHARS = 64_000


class _Named(msgspec.Struct):
    agent: str


def _agent_in(raw: bytes) -> str:
    try:
        return msgspec.json.decode(raw, type=_Named).agent
    except msgspec.ValidationError:
        return ""
    except (ValueError, RecursionError):
        # Such as a line that was cut off.
        found = re.search(rb'"agent"\s*:\s*"([^"\\]*)"', raw) if raw.lstrip().startswith(b"{") else None
        return found[1].decode() if found and found[1].isascii() else ""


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
        return redact_record(raw, RAW_CHARS)

    @classmethod
    def of(cls, raw: bytes, cause: object, origin: str, event_id: str = "", agent: str = "") -> Self:
        """It is kept under the agent that `raw` names if that is JSON, and otherwise under `agent`."""
        raw = raw[: limits.RAW_EVENT_BYTES]
        names = (it for it in (_agent_in(raw), agent) if 0 < len(it) <= limits.NAME_CHARS and it.isprintable())
        text = raw.decode(errors="backslashreplace")
        return cls(agent=next(names, ""), origin=origin, cause=str(cause), raw=text, event_id=event_id)
