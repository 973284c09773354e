"""OpenFeature's remote evaluation protocol. A flag is a slot, its variant the strategy, and its value the config."""

from typing import Any, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from strop.client.assignment import Strategies
from strop.formats import quoted
from strop.server.access import Caller
from strop.server.advice_api import draw
from strop.server.bodies import parse_body
from strop.server.services import TheServices
from strop_schemas.fields import Name, cause_of
from strop_schemas.run import DEFAULT_SLOT

router = APIRouter(prefix="/ofrep/v1", tags=["agents"])

_ERROR_CODES = {400: "INVALID_CONTEXT", 404: "FLAG_NOT_FOUND"}


class EvaluationContext(BaseModel):
    """Its other attributes are the run's context, by which routing goes."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    agent: Name
    key: str | None = Field(None, alias="targetingKey", description="What a sticky experiment sticks to.")


class Evaluation(BaseModel):
    context: EvaluationContext


class Flag(BaseModel):
    key: str = Field(description="The slot.")
    variant: str = Field(description="The strategy.")
    value: dict[str, Any] = Field(description="The strategy's config.")
    reason: Literal["STATIC", "TARGETING_MATCH", "SPLIT"]
    metadata: dict[str, str] = Field(description="Attributes to put on the run's span.")


class Flags(BaseModel):
    flags: list[Flag]


# The routes read their bodies themselves, within the server's limits and whatever the Content-Type.
_SCHEMA = {"type": "object", "required": ["context"], "properties": {"context": EvaluationContext.model_json_schema()}}
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}}


@router.post("/evaluate/flags/{slot:path}", openapi_extra=_BODY)
async def evaluate_flag(slot: str, request: Request, caller: Caller, services: TheServices) -> Flag:
    """The strategy of one slot for one run. While an experiment is live, each request is a new draw."""
    context = await _context(request, caller)
    if flag := _flag(await services.feed.follower(Strategies, context.agent), slot, context):
        return flag
    # The provider then gives the default that stands in the caller's code.
    raise HTTPException(404, f"no decision has named a strategy for the slot {quoted(slot)} of {quoted(context.agent)}")


@router.post("/evaluate/flags", openapi_extra=_BODY)
async def evaluate_flags(request: Request, caller: Caller, services: TheServices) -> Flags:
    """The strategy of every slot for one run. It has no ETag, because each request is a new draw."""
    context = await _context(request, caller)
    strategies = await services.feed.follower(Strategies, context.agent)
    return Flags(flags=[flag for slot in strategies.slots() if (flag := _flag(strategies, slot, context))])


def failure(request: Request, status: int, cause: str) -> Response:
    key = {"key": request.path_params["slot"]} if "slot" in request.path_params else {}
    return JSONResponse(key | {"errorCode": _ERROR_CODES.get(status, "GENERAL"), "errorDetails": cause}, status)


async def _context(request: Request, caller: Caller) -> EvaluationContext:
    try:
        context = (await parse_body(request, Evaluation.model_validate_json)).context
    except ValidationError as error:
        raise HTTPException(400, cause_of(error)) from None
    caller.require_agent(context.agent)
    return context


def _flag(strategies: Strategies, slot: str, context: EvaluationContext) -> Flag | None:
    config, log = draw(strategies, slot, context.key, None, context.model_extra or {})
    if "strategy" not in log:
        return None
    del log["slot"]
    routed = {f"strop.context.{name}": value for name, value in log.pop("context", {}).items()}
    # A named slot takes one attribute, so that a span can hold several. Metadata holds no objects, hence JSON text.
    fields = log if slot == DEFAULT_SLOT else {f"slots.{slot}": log}
    drawn = {
        f"strop.{name}": it if type(it) is str else msgspec.json.encode(it).decode() for name, it in fields.items()
    }
    return Flag(
        key=slot,
        variant=log["strategy"],
        value=config,
        reason="SPLIT" if "experiment" in log else "TARGETING_MATCH" if strategies.context_keys(slot) else "STATIC",
        metadata={"strop.agent": context.agent} | drawn | routed,
    )
