"""What the fold concludes."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class Decision(BaseModel):
    """A fact about one agent, with all that is needed to check it."""

    model_config = ConfigDict(frozen=True)

    decision_id: str
    agent: str
    seq: int = Field(description="Counts the agent's decisions from 1. The highest one about a subject stands.")
    place: int = Field(description="How many of the agent's events had been accepted.")
    kind: str
    subject: str = Field(description="What it is about: an experiment, a pattern, a task, a lesson.")
    summary: str = Field(description="The decision in one sentence.")
    slot: str | None = None
    strategy: str | None = None
    experiment: str | None = None
    task: str | None = None
    run_id: str | None = Field(None, description="The last run seen.")
    confidence: float | None = None
    timestamp: datetime | None = Field(None, description="Of the event that led to it, if that had one.")
    evidence: dict[str, Any] = Field(description="The numbers, with `policy`, `rules_version` and `events_hash`.")
