"""A `run_scored` event as the fold reads it. Scores may be as many as runs, so they have a compact form too."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from strop_schemas import limits
from strop_schemas.run import Name, Share, Text


class Score(Struct, tag_field="type", tag="run_scored", omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """It has the fields of `RunScored`, which defines what people may write, and the same JSON."""

    type: ClassVar[str] = "run_scored"
    operator_only: ClassVar[bool] = False

    agent: Name
    run_id: Text
    score: Share
    name: Name | None = None
    event_id: Annotated[str, Meta(max_length=limits.NAME_CHARS)] = ""
    by: Name | None = None
    note: Text | None = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
