"""Events about flaky tasks and their quarantine."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from strop_schemas.events.base import Event
from strop_schemas.fields import Name, Text

HISTORY_RUNS = 10_000


class TaskLabelled(Event):
    """An example for the flaky model. It teaches the model, and does not set the task's verdict."""

    type: Literal["task_labelled"] = "task_labelled"
    task: Text
    flaky: bool
    strategy: Name | None = Field(None, description="Whose runs are meant; by default, the one with the most flips.")
    history: Annotated[str, Field(pattern="^[PF]+$", max_length=HISTORY_RUNS)] | None = Field(
        None, description="P for a pass and F for a failure, oldest first; by default, the task's logged runs."
    )
    revision: Name | None = Field(None, description="Set if the whole history ran on one revision.")
    revisions: Annotated[list[Name], Field(max_length=HISTORY_RUNS)] | None = Field(
        None, description="The revision of each run of the history."
    )

    @model_validator(mode="after")
    def _one_revision_a_run(self) -> Self:
        if self.revisions is not None and len(self.revisions) != len(self.history or ""):
            raise ValueError("revisions must name one revision for each run of history")
        return self


class QuarantineReleased(Event):
    """Ends a task's quarantine, if it has one."""

    type: Literal["quarantine_released"] = "quarantine_released"
    task: Text
