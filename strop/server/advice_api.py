"""What an agent asks before a run: which strategy to use, and what it should know."""

from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, Field

from strop.client.assignment import Strategies
from strop.client.briefs import Briefs
from strop.client.recommendations import Recommendations
from strop.server.access import Caller
from strop.server.api import OptionalName, json_response
from strop.server.services import TheServices
from strop_schemas import limits
from strop_schemas.contexts import context_of
from strop_schemas.errors import StropError
from strop_schemas.lessons import BUDGET, MOST_BUDGET
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.run_model import context_as_text
from strop_schemas.strategies import Config

router = APIRouter(prefix="/v1", tags=["agents"])


class Assigned(BaseModel):
    strategy: str | None = Field(description="`default` if no decision has named one.")
    config: dict[str, Any]
    log: dict[str, Any] = Field(description="Fields to copy into the run.")


class Recommended(BaseModel):
    slot: str
    strategy: str | None = Field(description="`default` if no strategy is clearly ahead.")
    context_key: str | None = Field(description="With its value, what the answer rests on; null for the overall one.")
    context_value: str | None
    baseline: str | None = Field(description="The strategy that it was shown to beat.")
    gain: float | None
    confidence: float | None


async def _context(
    context: Annotated[list[str] | None, Query(description="The run's context: KEY=VALUE, once for each key.")] = None,
) -> dict[str, str]:
    try:
        return context_of(context or ())
    except StropError as error:
        raise HTTPException(400, str(error)) from None


_Agent = Annotated[str, Query(min_length=1, max_length=limits.NAME_CHARS)]
_Context = Annotated[dict[str, str], Depends(_context)]


@router.get("/assignment", response_model=Assigned)
async def assign_strategy(
    _: Caller,
    services: TheServices,
    agent: _Agent,
    context: _Context,
    slot: OptionalName = None,
    key: Annotated[str | None, Query(description="In a sticky experiment, one key keeps one strategy.")] = None,
    default: OptionalName = None,
) -> Response:
    """The strategy for one run. While an experiment is live, each request is a new draw."""
    strategies = await services.feed.follower(Strategies, agent)
    config, log = draw(strategies, slot or DEFAULT_SLOT, key, default or None, context)
    return json_response({"strategy": log.get("strategy"), "config": config, "log": {"agent": agent} | log})


@router.get("/recommendation", response_model=Recommended)
async def recommend_strategy(
    _: Caller,
    services: TheServices,
    agent: _Agent,
    context: _Context,
    slot: OptionalName = None,
    default: OptionalName = None,
) -> Response:
    """The strategy that does best on ordinary, unrandomised traffic in this context."""
    recommendations = await services.feed.follower(Recommendations, agent)
    return json_response(recommendations.recommend(context, slot or DEFAULT_SLOT, default or None))


@router.get("/brief")
async def brief_agent(
    _: Caller,
    services: TheServices,
    agent: _Agent,
    context: _Context,
    task: Annotated[str | None, Query(max_length=limits.TEXT_CHARS)] = None,
    budget: Annotated[int, Query(ge=0, le=MOST_BUDGET, description="The most characters of text.")] = BUDGET,
) -> Response:
    """Ask once for each run. Put `text` in the prompt, and report `lessons` and `withheld_lessons` with the run."""
    return json_response((await services.feed.follower(Briefs, agent)).brief(task, context, budget))


def draw(
    strategies: Strategies, slot: str, key: object, default: str | None, context: Mapping[str, object]
) -> tuple[Config, dict[str, Any]]:
    """The strategy's config, and the fields that the run must log."""
    used = context_as_text({name: context[name] for name in strategies.context_keys(slot) if name in context})
    assignment = strategies.assign(slot, key, default, used)
    return assignment.config, assignment.to_log() | ({"context": used} if used else {})
