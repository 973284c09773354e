"""Events that add to a run after it was logged. The run's own row never changes."""

from typing import ClassVar, Literal

from pydantic import Field

from strop_schemas.events.base import Event
from strop_schemas.fields import Name, RedactedText, Share, Text
from strop_schemas.run_model import RunModel
from strop_schemas.score import Score


class RunScored(Event):
    """An evaluation of a run. It may arrive before the run."""

    operator_only: ClassVar[bool] = False

    type: Literal["run_scored"] = "run_scored"
    run_id: Text
    score: Share
    name: Name | None = Field(None, description="Which of the run's `scores` it is. With none, it is its `score`.")

    def to_score(self) -> Score:
        return Score(self.agent, self.run_id, self.score, self.name, self.event_id, self.by, self.note, self.timestamp)


class RunMarked(Event):
    """An operator's verdict on a run."""

    type: Literal["run_marked"] = "run_marked"
    run_id: Text
    mark: Literal["false-fail", "false-pass", "confirmed-bug"]
    note: RedactedText | None = None
    run: RunModel | None = Field(None, description="The run as it stood, for when the fold no longer remembers it.")

    @property
    def success(self) -> bool:
        return self.mark == "false-fail"
