"""From a span, however it came, to a `Step`."""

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
_AMOUNTS = frozenset((tracer.INPUT, tracer.OUTPUT, tracer.TOTAL, tracer.COST, tracer.INPUT_COST, tracer.OUTPUT_COST))


def moment(unix_nano: int) -> datetime | None:
    return _EPOCH + timedelta(microseconds=unix_nano // 1_000) if 0 < unix_nano < 2**63 else None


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
    step.role = interpret(attributes, name, scope)
    step.is_entry |= get(tracer.IS_ENTRY) is True
    step.model = name_of(get(tracer.MODEL) or get("gen_ai.response.model"))
    if not _AMOUNTS.isdisjoint(attributes):
        step.usage, step.provider = _usage(attributes), name_of(get(tracer.PROVIDER))
    if step.role is Role.MODEL_CALL:
        step.recorder = crc32(f"{scope} {name}".encode(errors="replace"))
    label = get(tracer.TOOL) if step.role is Role.TOOL else step.model if step.role is Role.MODEL_CALL else None
    step.label = name_of(label) or step.label
    if IN_CLIENT_RUN in attributes or AROUND_CLIENT_RUN in attributes:
        step.in_client_run, step.around_client_run = _marked(get(IN_CLIENT_RUN)), _marked(get(AROUND_CLIENT_RUN))


def _marked(mark: Any) -> tuple[str, str] | None:
    agent, _, run_id = str(mark or "").partition("\n")
    return (agent[: limits.NAME_CHARS], run_id[: limits.TEXT_CHARS]) if agent and run_id else None


def _usage(attributes: Attributes) -> Usage | None:
    given, made, total = (_amount(attributes, key) for key in (tracer.INPUT, tracer.OUTPUT, tracer.TOTAL))
    usage = Usage(cost_usd=_amount(attributes, tracer.COST), is_run_total=tracer.IS_RUN_TOTAL in attributes)
    if usage.cost_usd is None and (tracer.INPUT_COST in attributes or tracer.OUTPUT_COST in attributes):
        usage.cost_usd = sum(_amount(attributes, key) or 0 for key in (tracer.INPUT_COST, tracer.OUTPUT_COST))
    if given is None and made is None:
        usage.tokens = None if total is None else round(total)
        return None if total is None and usage.cost_usd is None else usage
    usage.input, usage.output = round(given or 0), round(made or 0)
    usage.tokens = max(usage.input + usage.output, round(total or 0))
    usage.cache_read = round(_amount(attributes, tracer.CACHE_READ) or 0)
    usage.cache_write = round(_amount(attributes, tracer.CACHE_WRITE) or 0)
    cached, unexplained = usage.cache_read + usage.cache_write, usage.tokens - usage.input - usage.output
    if cached > usage.input or cached == unexplained:
        # Anthropic and Bedrock count cached tokens beside the input.
        usage.input += cached
        unexplained = max(0, unexplained - cached)
    # Gemini's thinking is only in the total, and is billed as output.
    usage.output += unexplained
    return usage


def _amount(attributes: Attributes, key: str) -> float | None:
    try:
        amount = float(attributes[key]) if key in attributes else -1
    except (ValueError, OverflowError):
        return None
    return amount if 0 <= amount <= limits.AMOUNT else None
