"""One module a tracer. To add one, describe it as a `Tracer` and list it here."""

from functools import lru_cache

from strop_schemas.spans.step import Role
from strop_schemas.spans.tracers import genai, langfuse, openinference, openllmetry, tracer, vercel

# Where a span has the markers of several, the later knows better.
_TRACERS = (genai.TRACER, openinference.TRACER, openllmetry.TRACER, vercel.TRACER, langfuse.TRACER)
_NAMES = {own: usual for it in _TRACERS for own, usual in ({key: key for key in it.kept} | it.names).items()}
_PREFIXES = ("", *(prefix for it in _TRACERS for prefix in it.metadata_prefixes))
_ADAPTERS = [(it.marker, it.adapt) for it in _TRACERS if it.adapt]


@lru_cache(maxsize=8192)
def known_as(key: str) -> str | None:
    """The name under which an attribute is read, or None if it is not."""
    for prefix in _PREFIXES:
        if key.startswith((f"{prefix}strop.", f"{prefix}strop_client.")):
            return key.removeprefix(prefix)
    return _NAMES.get(key)


def interpret(attributes: tracer.Attributes, name: str, scope: str) -> Role:
    """The span's role. Its attributes, named by `known_as`, are completed in place."""
    if tracer.METADATA in attributes and isinstance(metadata := tracer.from_json(attributes[tracer.METADATA]), dict):
        for key, value in metadata.items():
            if key.startswith("strop."):
                attributes.setdefault(key, value)
        if "langgraph_node" in metadata:
            attributes[tracer.IS_GRAPH_NODE] = True
    for marker, adapt in _ADAPTERS:
        if marker in attributes:
            adapt(attributes, name, scope)
    if "strop.success" in attributes:
        return Role.RUN
    role: Role | None = attributes.get(tracer.ROLE)
    if role is None:
        return Role.MODEL_CALL if tracer.MODEL in attributes else Role.PLAIN
    if role is Role.RUN and attributes.keys().isdisjoint(tracer.AGENT_NAMES):
        # With no name it cannot be told from a run that it lies in.
        role = Role.CHAIN
    # LangGraph's nodes are steps, though tracers take one that is named "agent" for an agent.
    is_node = tracer.IS_GRAPH_NODE in attributes and attributes.get(tracer.OPERATION) != "invoke_agent"
    return Role.STEP if is_node and role >= Role.CHAIN else role
