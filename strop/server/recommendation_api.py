"""The route by which an agent asks for the best strategy in a context."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from strop.client.recommendations import Recommendations
from strop.server.access import Caller
from strop.server.api import OptionalName
from strop.server.services import TheServices
from strop_schemas import limits
from strop_schemas.contexts import context_of
from strop_schemas.errors import StropError
from strop_schemas.run import DEFAULT_SLOT

router = APIRouter(prefix="/v1", tags=["agents"])


class Recommended(BaseModel):
    slot: str
    strategy: str | None = Field(description="`default` if no strategy is clearly ahead.")
    context_key: str | None = Field(description="With its value, what the answer rests on; null for the overall one.")
    context_value: str | None
    baseline: str | None = Field(description="The strategy that it was shown to beat.")
    gain: float | None
    confidence: float | None


@router.get("/recommendation")
async def recommend_strategy(
    _: Caller,
    services: TheServices,
    agent: Annotated[str, Query(min_length=1, max_length=limits.NAME_CHARS)],
    context: Annotated[list[str] | None, Query(description="KEY=VALUE, once for each key.")] = None,
    slot: OptionalName = None,
    default: OptionalName = None,
) -> Recommended:
    """The strategy that does best on ordinary, unrandomised traffic in this context."""
    try:
        given = context_of(context or ())
    except StropError as error:
        raise HTTPException(400, str(error)) from None
    recommendations = await services.feed.follower(Recommendations, agent)
    answer = recommendations.recommend(given, slot or DEFAULT_SLOT, default or None)
    return Recommended(**msgspec.structs.asdict(answer))
