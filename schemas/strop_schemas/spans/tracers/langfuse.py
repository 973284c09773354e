"""The span attributes of Langfuse's own SDKs."""

from collections import defaultdict
from typing import Any

from strop_schemas.spans.step import Role
from strop_schemas.spans.tracers import tracer

_TYPE, _TRACE_NAME = "langfuse.observation.type", "langfuse.trace.name"
_USAGE, _COST = "langfuse.observation.usage_details", "langfuse.observation.cost_details"
_LEVEL, _MESSAGE = "langfuse.observation.level", "langfuse.observation.status_message"
_ROLES = {"agent": Role.RUN, "span": Role.CHAIN, "chain": Role.CHAIN, "generation": Role.MODEL_CALL, "tool": Role.TOOL}


def _adapt(attributes: tracer.Attributes, name: str, scope: str) -> None:
    role = attributes[tracer.ROLE] = _ROLES.get(str(attributes[_TYPE]).lower(), Role.STEP)
    if agent := name if role is Role.RUN else attributes.get(_TRACE_NAME):
        attributes.setdefault(tracer.AGENT, agent)
    if attributes.get(_LEVEL) == "ERROR":
        attributes["error.message"] = attributes.get(_MESSAGE, "")
    if isinstance(usage := tracer.from_json(attributes.get(_USAGE)), dict):
        _read_usage(usage, attributes)
    if costs := _numbers(tracer.from_json(attributes.get(_COST))):
        attributes[tracer.COST] = costs.get("total", sum(costs.values()))


def _read_usage(usage: dict[str, Any], attributes: tracer.Attributes) -> None:
    """OpenAI's usage as it is, or else Langfuse's own, in which no two counts overlap."""
    counts = _numbers(usage)
    if total := counts.get("total") or counts.get("total_tokens"):
        attributes[tracer.TOTAL] = total
    for given, made in (("prompt_tokens", "completion_tokens"), ("input_tokens", "output_tokens")):
        if given in counts and not any("cache" in key for key in counts):
            attributes[tracer.INPUT], attributes[tracer.OUTPUT] = counts[given], counts.get(made, 0)
            attributes[tracer.CACHE_READ] = _numbers(usage.get(f"{given}_details")).get("cached_tokens", 0)
            return
    sums: defaultdict[str, float] = defaultdict(float)
    for key, count in counts.items():
        if not key.startswith("total"):
            sums[
                tracer.OUTPUT if any(word in key for word in ("output", "completion", "reasoning")) else tracer.INPUT
            ] += count
        if "cache" in key:
            sums[tracer.CACHE_WRITE if "creation" in key or "write" in key else tracer.CACHE_READ] += count
    attributes.update(sums)


def _numbers(details: Any) -> dict[str, float]:
    return {key: n for key, n in details.items() if type(n) in (int, float)} if isinstance(details, dict) else {}


TRACER = tracer.Tracer(
    names={
        "langfuse.observation.model.name": tracer.MODEL,
        "langfuse.observation.metadata": tracer.METADATA,
        "langfuse.observation.metadata.langgraph_node": tracer.IS_GRAPH_NODE,
        "langfuse.internal.is_app_root": tracer.IS_ENTRY,
        "langfuse.environment": "deployment.environment.name",
        "langfuse.release": "service.version",
    },
    kept=(_TYPE, _TRACE_NAME, _USAGE, _COST, _LEVEL, _MESSAGE),
    metadata_prefixes=("langfuse.observation.metadata.", "langfuse.trace.metadata."),
    marker=_TYPE,
    adapt=_adapt,
)
