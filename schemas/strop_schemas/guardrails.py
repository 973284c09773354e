"""Limits that an operator sets on the mean of a measure."""

import re
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from strop_schemas import limits

COST, TOKENS, DURATION = AMOUNTS = "cost_usd", "tokens", "duration_ms"
CONTEXT, PATTERN = "context.", "pattern."
MOST_LIMITS = 8

_WRITTEN = re.compile(r"\s*(.+?)\s*([<>])=?\s*([-+]?[\d.]+(?:e[-+]?\d+)?)\s*(x|%|)\s*", re.IGNORECASE)

Bound = Annotated[float, Field(ge=-limits.AMOUNT, le=limits.AMOUNT)]


class Limit(BaseModel):
    """Also written as text: `refund_usd<=5`, `rating>=4`, `cost_usd<=3x`, `pattern.ID<=1%`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    measure: str = Field(
        max_length=limits.NAME_CHARS + len(CONTEXT),
        pattern=r"^(cost_usd|tokens|duration_ms|(context|pattern)\..+)$",
        description="`cost_usd`, `tokens`, `duration_ms`, `context.KEY`, or `pattern.ID` for its share of runs.",
    )
    at_most: Bound | None = None
    at_least: Bound | None = None
    relative: bool = Field(False, description="The bound is a multiple of the baseline's mean.")

    @model_validator(mode="before")
    @classmethod
    def _read(cls, given: object) -> object:
        """
        >>> Limit.model_validate("rating >= 0.9x").model_dump(exclude_defaults=True)
        {'measure': 'context.rating', 'at_least': 0.9, 'relative': True}
        """
        if not isinstance(given, str):
            return given
        if not (written := _WRITTEN.fullmatch(given[: limits.TEXT_CHARS])):
            raise ValueError("a limit is written like refund_usd<=5, cost_usd<=3x or pattern.ID<=1%")
        name, side, number, unit = written.groups()
        return {
            "measure": name if name in AMOUNTS or name.startswith((CONTEXT, PATTERN)) else CONTEXT + name,
            "at_most" if side == "<" else "at_least": float(number) / (100 if unit == "%" else 1),
            "relative": unit.lower() == "x",
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        bounds = [bound for bound in (self.at_most, self.at_least) if bound is not None]
        if len(bounds) != 1:
            raise ValueError("a limit has either at_most or at_least")
        if bounds[0] <= 0 and (self.relative or not self.measure.startswith(CONTEXT)):
            raise ValueError("its bound must be above 0, since no sample can show a mean of exactly 0")
        if self.measure.startswith(PATTERN) and not self.relative and bounds[0] >= 1:
            raise ValueError("a pattern's bound is a share of runs, such as 0.01 or 1%")
        return self
