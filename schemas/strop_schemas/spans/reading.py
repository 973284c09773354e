"""From a span, however it came, to a `Step`."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any
from zlib import crc32

from strop_schemas import limits
from strop_schemas.spans.step import Role, Step, Usage
from strop_schemas.spans.tracers import interpret, tracer
from strop_schemas.spans.tracers.tracer import Attributes

# Strop's client sets these to a `client_mark`, so that no second run is made of the spans.
IN_CLIENT_RUN, AROUND_CLIENT_RUN = "strop_client.in_run", "strop_client.around_run"

_EPOCH = datetime.fromtimestamp(0, UTC)
_COSTS = (tracer.COST, tracer.INPUT_COST, tracer.OUTPUT_COST)
_AMOUNTS = frozenset((tracer.INPUT, tracer.OUTPUT, tracer.TOTAL, tracer.CACHE_READ, tracer.CACHE_WRITE, *_COSTS))


def moment(unix_nano: int) -> datetime | None:
    return _EPOCH + timedelta(0, 0, unix_nano // 1_000) if 0 < unix_nano < 2**63 else None


def name_of(value: Any) -> str | None:
    return None if value is None else str(value)[: limits.NAME_CHARS] or None


def client_mark(agent: str, run_id: str) -> str:
    return f"{agent}\n{run_id}"


def describe(step: Step, attributes: Attributes, name: str, scope: str) -> None:
    """Fill in all that the attributes say, which are named by `known_as` and are completed in place."""
    step.label = name[: limits.NAME_CHARS]
    if not attributes:
        return
    get = attributes.get
    role = step.role = interpret(attributes, name, scope)
    step.is_entry |= get(tracer.IS_ENTRY) is True
    if model := get(tracer.MODEL) or get("gen_ai.response.model"):
        step.model = name_of(model)
    if amounts := _AMOUNTS.intersection(attributes):
        step.usage, step.provider = _usage(attributes, amounts), name_of(get(tracer.PROVIDER))
    if role is Role.MODEL_CALL:
        step.label, step.recorder = step.model or step.label, crc32(f"{scope} {name}".encode(errors="replace"))
    elif role is Role.TOOL:
        step.label = name_of(get(tracer.TOOL)) or step.label
    if IN_CLIENT_RUN in attributes or AROUND_CLIENT_RUN in attributes:
        step.in_client_run, step.around_client_run = _marked(get(IN_CLIENT_RUN)), _marked(get(AROUND_CLIENT_RUN))


def _marked(mark: Any) -> tuple[str, str] | None:
    agent, _, run_id = str(mark or "").partition("\n")
    return (agent[: limits.NAME_CHARS], run_id[: limits.TEXT_CHARS]) if agent and run_id else None


def _usage(attributes: Attributes, keys: Iterable[str]) -> Usage | None:
    amounts = {}
    for key in keys:
        try:
            amount = float(attributes[key])
        except (ValueError, OverflowError):
            continue
        if 0 <= amount <= limits.AMOUNT:
            amounts[key] = amount
    get, is_run_total = amounts.get, tracer.IS_RUN_TOTAL in attributes
    cost, total = get(tracer.COST), get(tracer.TOTAL)
    if cost is None and (tracer.INPUT_COST in amounts or tracer.OUTPUT_COST in amounts):
        cost = get(tracer.INPUT_COST, 0.0) + get(tracer.OUTPUT_COST, 0.0)
    if tracer.INPUT not in amounts and tracer.OUTPUT not in amounts:
        if total is None and cost is None:
            return None
        return Usage(None if total is None else round(total), cost_usd=cost, is_run_total=is_run_total)
    given, made = round(get(tracer.INPUT, 0)), round(get(tracer.OUTPUT, 0))
    read, written = round(get(tracer.CACHE_READ, 0)), round(get(tracer.CACHE_WRITE, 0))
    tokens = max(given + made, round(total or 0))
    cached, unexplained = read + written, tokens - given - made
    if cached > given or cached == unexplained:
        # Anthropic and Bedrock count cached tokens beside the input.
        given, unexplained = given + cached, max(0, unexplained - cached)
    # Gemini's thinking is only in the total, and is billed as output.
    return Usage(tokens, given, made + unexplained, read, written, cost, is_run_total)
