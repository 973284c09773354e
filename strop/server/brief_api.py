"""The route by which an agent asks what it should know before a run."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response

from strop.client.briefs import Briefs
from strop.server.access import Caller
from strop.server.services import TheServices
from strop_schemas import limits
from strop_schemas.contexts import context_of
from strop_schemas.errors import StropError
from strop_schemas.lessons import BUDGET, MOST_BUDGET

router = APIRouter(prefix="/v1", tags=["agents"])


@router.get("/brief")
async def brief_agent(
    _: Caller,
    services: TheServices,
    agent: Annotated[str, Query(min_length=1, max_length=limits.NAME_CHARS)],
    task: Annotated[str | None, Query(max_length=limits.TEXT_CHARS)] = None,
    context: Annotated[list[str] | None, Query(description="KEY=VALUE, once for each key.")] = None,
    budget: Annotated[int, Query(ge=0, le=MOST_BUDGET, description="The most characters of text.")] = BUDGET,
) -> Response:
    """Ask once for each run. Put `text` in the prompt, and report `lessons` and `withheld_lessons` with the run."""
    try:
        given = context_of(context or ())
    except StropError as error:
        raise HTTPException(400, str(error)) from None
    brief = (await services.feed.follower(Briefs, agent)).brief(task, given, budget)
    return Response(msgspec.json.encode(brief), media_type="application/json", headers={"Cache-Control": "no-store"})
