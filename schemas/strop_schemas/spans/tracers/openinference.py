"""OpenInference, which Arize Phoenix uses for LangChain, LlamaIndex, the OpenAI Agents SDK and others."""

from strop_schemas.spans.step import Role
from strop_schemas.spans.tracers import tracer

_KIND = "openinference.span.kind"
_ROLES = {"AGENT": Role.RUN, "CHAIN": Role.CHAIN, "LLM": Role.MODEL_CALL, "TOOL": Role.TOOL}


def _adapt(attributes: tracer.Attributes, name: str, scope: str) -> None:
    role = _ROLES.get(str(attributes[_KIND]).upper(), Role.STEP)
    if role is Role.RUN:
        if agent := attributes.get("agent.name") or attributes.get("graph.node.id"):
            attributes.setdefault(tracer.AGENT, agent)
        elif tracer.AGENT not in attributes:
            # The OpenAI Agents SDK's whole trace is an AGENT with no name, which is OK even when its agents fail.
            role = Role.WRAPPER
    if attributes.get(tracer.ROLE) is not Role.RUN:
        attributes[tracer.ROLE] = role


TRACER = tracer.Tracer(
    names={
        "tool.name": tracer.TOOL,
        "llm.model_name": tracer.MODEL,
        "embedding.model_name": tracer.MODEL,
        "llm.provider": tracer.PROVIDER,
        "llm.token_count.prompt": tracer.INPUT,
        "llm.token_count.completion": tracer.OUTPUT,
        "llm.token_count.total": tracer.TOTAL,
        "llm.token_count.prompt_details.cache_read": tracer.CACHE_READ,
        "llm.token_count.prompt_details.cache_write": tracer.CACHE_WRITE,
        "llm.cost.total": tracer.COST,
        "llm.cost.prompt": tracer.INPUT_COST,
        "llm.cost.completion": tracer.OUTPUT_COST,
    },
    kept=(_KIND, "agent.name", "graph.node.id"),
    marker=_KIND,
    adapt=_adapt,
)
