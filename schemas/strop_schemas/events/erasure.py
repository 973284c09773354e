"""Events that `strop erase` logs. Neither holds what was erased."""

from typing import Annotated, Literal

from pydantic import Field

from strop_schemas import limits
from strop_schemas.events.base import Event

Selector = Literal["context", "run", "key", "agent"]


class ErasureStarted(Event):
    """Takes text out of the agent's state. The event itself leaves the log with the runs that said it."""

    type: Literal["erasure_started"] = "erasure_started"
    selector: Selector
    runs: int = Field(ge=0, description="How many of the agent's runs are being erased.")
    salt: str = Field("", pattern="^[0-9a-f]{0,64}$")
    phrases: list[str] = Field([], description="Salted hashes of the words and phrases to replace.")
    lengths: list[Annotated[int, Field(ge=1, le=limits.TEXT_CHARS)]] = Field(
        [], max_length=16, description="How many words those phrases have."
    )


class RunsErased(Event):
    """The record of a finished erasure."""

    type: Literal["runs_erased"] = "runs_erased"
    selector: Selector
    runs: int = Field(ge=0)
