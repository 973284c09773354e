"""A run as people and their programs write it."""

import json
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from strop_schemas import limits
from strop_schemas.fields import Amount, Name, Share, Text, Timestamp
from strop_schemas.redaction import redact, redact_context, redact_runs
from strop_schemas.run import Run

Weights = Annotated[dict[Name, Share], Field(max_length=limits.STRATEGIES)]
LessonIds = Annotated[list[Name], Field(max_length=limits.LESSONS)]

_EMPTY: tuple[Any, ...] = (None, "", [], {})
_AS_JSON = json.JSONEncoder(ensure_ascii=False, default=str).encode


def _filled(fields: dict[Any, Any]) -> dict[Any, Any]:
    """Without the values that stand for "unknown": null, empty and NaN."""
    return {name: value for name, value in fields.items() if value not in _EMPTY and value == value}


def as_text(value: Any) -> str | None:
    """Anything but text as its JSON. None for what stands for "unknown"."""
    if isinstance(value, str):
        return value or None
    if type(value) in (int, bool):
        return str(value).lower()
    return None if value in _EMPTY or value != value else _AS_JSON(value)


def context_as_text(context: dict[Any, Any]) -> dict[str, str] | None:
    return {key: text for key, value in context.items() if (text := as_text(value))} or None


class _Lenient(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_unknown_values(cls, fields: Any) -> Any:
        return _filled(fields) if isinstance(fields, dict) else fields

    @field_validator("sticky_key", check_fields=False)
    @classmethod
    def _hash_sticky_key(cls, key: str) -> str | None:
        redact_runs([run := Run("", success=False, sticky_key=key)])
        return run.sticky_key


class AssignmentModel(_Lenient):
    """The strategy that a run used in one more slot."""

    slot: Name
    strategy: Name
    experiment: Name | None = None
    weights: Weights | None = None
    sticky_key: Name | None = None


class FailedStepModel(_Lenient):
    """A call inside a run that failed, whether or not the run did."""

    tool: Name
    error: str = Field(description="A long one loses its middle.")

    @field_validator("error")
    @classmethod
    def _redact_error(cls, error: str) -> str:
        return redact(error, limits.TEXT_CHARS)


class RunModel(_Lenient):
    """One attempt of an agent at a task."""

    type: Literal["run"] = "run"
    agent: Name
    success: bool
    run_id: Text | None = Field(None, description="Unique within the agent; a repeat is a duplicate.")
    task: Text | None = Field(None, description="The same name whenever the same work is attempted.")
    strategy: Name | None = None
    slot: Name | None = Field(None, description="Which of the agent's slots the strategy filled.")
    experiment: Name | None = Field(None, description="Says that this experiment drew the strategy at random.")
    weights: Weights | None = Field(None, description="The probabilities of that draw.")
    sticky_key: Name | None = Field(None, description="Set when one draw holds for every run with this key.")
    other_slots: Annotated[list[AssignmentModel], Field(max_length=limits.SLOTS)] | None = None
    score: Share | None = None
    duration_ms: Amount | None = None
    cost_usd: Amount | None = None
    tokens: Annotated[int, Field(ge=0, le=int(limits.AMOUNT))] | None = None
    error: str | None = Field(None, description="A message or traceback. A long one loses its middle.")
    revision: Name | None = None
    source: Name | None = Field(None, description="`ci` marks evidence that may propose but never apply.")
    timestamp: Timestamp | None = Field(None, description="UTC unless it names a zone.")
    context: Annotated[dict[Name, Text], Field(max_length=limits.CONTEXT_KEYS)] | None = None
    lessons: LessonIds | None = Field(None, description="The lessons in the run's brief.")
    withheld_lessons: LessonIds | None = Field(None, description="Canary lessons that the brief's draw left out.")
    scores: Annotated[dict[Name, Share], Field(max_length=limits.SCORES)] | None = Field(
        None, description="Further scores by name, such as one from each judge."
    )
    cost_estimated: bool | None = Field(None, description="The cost was worked out from tokens and a price list.")
    trace_id: Name | None = Field(None, description="The run's trace in your tracing tool.")
    failed_steps: list[FailedStepModel] | None = Field(
        None, description=f"Calls inside the run that failed. The first {limits.FAILED_STEPS} are kept."
    )

    @field_validator("scores", mode="before")
    @classmethod
    def _drop_missing_scores(cls, scores: Any) -> Any:
        return _filled(scores) or None if isinstance(scores, dict) else scores

    @field_validator("failed_steps", mode="before")
    @classmethod
    def _keep_first_steps(cls, steps: Any) -> Any:
        return steps[: limits.FAILED_STEPS] if isinstance(steps, list) else steps

    @field_validator("context", mode="before")
    @classmethod
    def _values_as_text(cls, context: Any) -> Any:
        return context_as_text(context) if isinstance(context, dict) else context

    @field_validator("context")
    @classmethod
    def _redact_context(cls, context: dict[str, str] | None) -> dict[str, str] | None:
        return context and redact_context(context)

    @field_validator("error")
    @classmethod
    def _redact_error(cls, error: str) -> str:
        return redact(error, limits.ERROR_CHARS)

    def to_run(self) -> Run:
        return msgspec.convert(self.model_dump(exclude_none=True), Run)
