"""A run as the log holds it and the fold reads it.

`RunModel` defines what people may write. This is its strict and compact form, which decodes several times faster.
"""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from strop_schemas import limits

DEFAULT_SLOT = "default"
CI_SOURCE = "ci"
# The context key that names a CI build.
BUILD_KEY = "build"

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_CHARS)]
Text = Annotated[str, Meta(min_length=1, max_length=limits.TEXT_CHARS)]
Amount = Annotated[float, Meta(ge=0, le=limits.AMOUNT)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weights = Annotated[dict[Name, Share], Meta(min_length=1, max_length=limits.STRATEGIES)]
LessonIds = Annotated[list[Name], Meta(min_length=1, max_length=limits.LESSONS)]


class Assignment(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The strategy that a run used in one more slot. The fields mean what they mean on `Run`."""

    slot: Name
    strategy: Name
    experiment: Name | None = None
    weights: Weights | None = None
    sticky_key: Name | None = None


class FailedStep(Struct, forbid_unknown_fields=True, gc=False):
    """A call inside a run that failed, whether or not the run did."""

    tool: Name
    error: Text


class Run(Struct, tag_field="type", tag="run", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """The running hash covers the fields in this order, so new ones go last and default to None."""

    agent: Name
    success: bool
    run_id: Annotated[str, Meta(max_length=limits.TEXT_CHARS)] = ""
    task: Text | None = None
    strategy: Name | None = None
    slot: Name | None = None
    experiment: Name | None = None
    weights: Weights | None = None
    sticky_key: Name | None = None
    other_slots: Annotated[list[Assignment], Meta(min_length=1, max_length=limits.SLOTS)] | None = None
    score: Share | None = None
    duration_ms: Amount | None = None
    cost_usd: Amount | None = None
    tokens: Annotated[int, Meta(ge=0, le=int(limits.AMOUNT))] | None = None
    error: Annotated[str, Meta(min_length=1, max_length=limits.ERROR_CHARS)] | None = None
    revision: Name | None = None
    source: Name | None = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    context: Annotated[dict[Name, Text], Meta(min_length=1, max_length=limits.CONTEXT_KEYS)] | None = None
    lessons: LessonIds | None = None
    withheld_lessons: LessonIds | None = None
    scores: Annotated[dict[Name, Share], Meta(min_length=1, max_length=limits.SCORES)] | None = None
    cost_estimated: bool | None = None
    trace_id: Name | None = None
    failed_steps: Annotated[list[FailedStep], Meta(min_length=1, max_length=limits.FAILED_STEPS)] | None = None
