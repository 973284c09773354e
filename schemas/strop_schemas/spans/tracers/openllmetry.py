"""Traceloop's OpenLLMetry: its decorators, and its instrumentors for LangChain and the OpenAI Agents SDK."""

from strop_schemas.spans.step import Role
from strop_schemas.spans.tracers import tracer

_KIND, _NAME = "traceloop.span.kind", "traceloop.entity.name"
_ROLES = {"agent": Role.RUN, "workflow": Role.RUN, "tool": Role.TOOL}


def _adapt(attributes: tracer.Attributes, name: str, scope: str) -> None:
    role = _ROLES.get(attributes[_KIND], Role.STEP)
    if attributes[_KIND] == "workflow":
        if scope.endswith("openai_agents"):
            role = Role.WRAPPER
        elif scope.endswith("langchain") or attributes.get(tracer.OPERATION) == "invoke_agent":
            # A graph has this span inside the one for its `invoke`.
            role = Role.CHAIN
    attributes[tracer.ROLE] = role
    if _NAME in attributes and role in (Role.RUN, Role.TOOL):
        attributes[tracer.AGENT if role is Role.RUN else tracer.TOOL] = attributes[_NAME]


TRACER = tracer.Tracer(
    names={
        "llm.usage.total_tokens": tracer.TOTAL,
        "traceloop.association.properties.langgraph_node": tracer.IS_GRAPH_NODE,
    },
    kept=(_KIND, _NAME),
    metadata_prefixes=("traceloop.association.properties.",),
    marker=_KIND,
    adapt=_adapt,
)
