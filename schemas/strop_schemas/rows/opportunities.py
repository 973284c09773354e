"""What a slot's ordinary traffic shows. An empty context key means all contexts together."""

from typing import ClassVar

from msgspec import Struct

from strop_schemas.recommendations import Choice
from strop_schemas.rows.base import Row


class Opportunity(Struct):
    slot: str
    context_key: str
    context_value: str
    strategy: str
    baseline: str
    gain: float
    confidence: float
    by_task: bool
    summary: str
    command: str


class TrafficRow(Row):
    """Its key is the slot."""

    KIND: ClassVar[str] = "traffic"

    in_use: list[str]
    opportunities: list[Opportunity]
    # The standing recommendations, with their gains as they are now.
    choices: list[Choice]


class Ranked(Struct):
    """A strategy that cannot be compared has no rank."""

    context_key: str
    context_value: str
    strategy: str
    runs: int
    success_rate: float
    duration_ms: float | None
    cost_usd: float | None
    rank: int | None = None
    by_task: bool = False
    adjusted_success: float | None = None
    adjusted_low: float | None = None
    adjusted_high: float | None = None
    # Whether no other is at least as successful and as cheap. Not known unless two ranked strategies have a cost.
    on_frontier: bool | None = None


class RankingsRow(Row):
    """Its key is the slot."""

    KIND: ClassVar[str] = "rankings"

    rows: list[Ranked]
