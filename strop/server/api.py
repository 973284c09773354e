"""The routes for agents: post events, and follow decisions."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request, Response
from prometheus_client import Counter
from pydantic import BaseModel, Field

from strop.app.roles import Role
from strop.server.access import Caller, Reporter
from strop.server.bodies import media_type, parse_body
from strop.server.decision_index import AGENT_CURSOR, FLEET_CURSOR
from strop.server.openapi import EVENTS_BODY
from strop.server.posted_events import read_post
from strop.server.services import TheServices
from strop_schemas import limits
from strop_schemas.decision import Decision
from strop_schemas.events import AnyEvent
from strop_schemas.run import Run

router = APIRouter(prefix="/v1", tags=["agents"])

LONGEST_WAIT_SECONDS = 60
RECEIVED = Counter("strop_received_total", "Events, spans and evaluations posted.", ["kind", "outcome"])

DefaultAgent = Annotated[str | None, Query(max_length=limits.NAME_CHARS, description="For what names no agent.")]
OptionalName = Annotated[str | None, Query(max_length=limits.NAME_CHARS)]
_LINES = ("application/x-ndjson", "application/jsonl", "application/jsonlines", "application/x-jsonlines")


class Rejected(BaseModel):
    index: int = Field(description="Counts the request's events from 0.")
    cause: str


class Receipt(BaseModel):
    accepted: int
    rejected: list[Rejected]
    duplicates: list[int] = Field([], description="With `only_new`, the indexes of those that were stored already.")


class Decisions(BaseModel):
    decisions: list[Decision]
    cursor: str = Field(description="Pass it as `after` in the next request.")


def count_received(kind: str, accepted: int, rejected: int) -> None:
    RECEIVED.labels(kind, "accepted").inc(accepted)
    RECEIVED.labels(kind, "rejected").inc(rejected)


def json_response(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


@router.post(
    "/events",
    response_model=Receipt,
    openapi_extra=EVENTS_BODY,
    responses={
        413: {"description": "Too large: send smaller batches."},
        422: {"model": Receipt, "description": "The only event was rejected."},
        503: {"description": "The log is away: send the same again."},
    },
)
async def post_events(
    request: Request,
    caller: Reporter,
    services: TheServices,
    agent: DefaultAgent = None,
    only_new: Annotated[
        bool, Query(description="Look for repeats at once, and refuse all if any is forbidden.")
    ] = False,
) -> Response:
    """One JSON object, a JSON array or JSON Lines, gzipped or not. The reply comes once the events are durable."""
    settings, is_lines = services.store.settings, media_type(request) in _LINES
    can_sign = bool(settings.operator_key or not settings.kafka)
    post = await parse_body(request, lambda body: read_post(body, is_lines, agent, caller, can_sign))
    accepted = len(post.events) - len(post.rejected)
    receipt: dict[str, object] = {"accepted": accepted, "rejected": post.rejected}
    if not only_new:
        await services.events.write(post.events)
    elif post.forbidden:
        raise post.forbidden
    else:
        receipt["duplicates"] = await asyncio.to_thread(
            lambda: _left_out(post.events, services.append_new(post.events))
        )
    count_received("event", accepted, len(post.rejected))
    return json_response(receipt, post.status)


def _left_out(events: Sequence[AnyEvent], appended: Sequence[AnyEvent]) -> list[int]:
    def identity(event: AnyEvent) -> tuple[str, ...]:
        return (event.agent, event.run_id) if isinstance(event, Run) else (event.agent, event.type, event.event_id)

    new = dict.fromkeys(map(identity, appended), True)
    return [index for index, event in enumerate(events) if not new.pop(identity(event), False)]


@router.get("/decisions", response_model=Decisions)
async def follow_decisions(
    caller: Caller,
    services: TheServices,
    agent: OptionalName = None,
    after: Annotated[str, Query(max_length=20_000, description="The last reply's cursor.")] = "",
    wait: Annotated[float, Query(ge=0, description=f"Seconds; {LONGEST_WAIT_SECONDS} at most are used.")] = 0,
) -> Response:
    """An agent's decisions, or every agent's, oldest first. With `wait`, the reply waits for the next one."""
    if not agent:
        caller.require(Role.viewer, "following every agent")
    if not (AGENT_CURSOR if agent else FLEET_CURSOR).fullmatch(after):
        raise HTTPException(400, "after: must be the cursor of an earlier reply with the same agent")
    page = await services.feed.page(agent or caller.covers, after, min(wait, LONGEST_WAIT_SECONDS))
    return json_response({"decisions": list(map(msgspec.Raw, page.decisions)), "cursor": page.cursor})
