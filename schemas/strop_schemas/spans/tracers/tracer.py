"""How a tracer's own attributes are translated into those of the GenAI conventions."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

Attributes = dict[str, Any]

# What the conventions lack. A span's `ROLE` is a `Role`.
ROLE, IS_ENTRY, IS_RUN_TOTAL, IS_GRAPH_NODE, METADATA = "role", "is_entry", "is_run_total", "is_graph_node", "metadata"
AGENT, TOOL, OPERATION = "gen_ai.agent.name", "gen_ai.tool.name", "gen_ai.operation.name"
AGENT_NAMES = ("strop.agent", AGENT, "gen_ai.workflow.name", "agent.name")
MODEL, PROVIDER = "gen_ai.request.model", "gen_ai.provider.name"
INPUT, OUTPUT, TOTAL = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.total_tokens"
CACHE_READ, CACHE_WRITE = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_creation.input_tokens"
COST, INPUT_COST, OUTPUT_COST = "gen_ai.usage.cost", "gen_ai.usage.input_cost", "gen_ai.usage.output_cost"


class Tracer(NamedTuple):
    """Attributes that no tracer names are never read, which is what keeps prompts out of Strop."""

    # Each attribute that is read, and the name that it is known by.
    names: dict[str, str]
    # Attributes that are read under their own names.
    kept: tuple[str, ...] = ()
    # Under these prefixes a caller's own `strop.*` values appear.
    metadata_prefixes: tuple[str, ...] = ()
    # For a span that has the attribute `marker`, `adapt(attributes, span name, scope name)` does the rest in place.
    marker: str = ""
    adapt: Callable[[Attributes, str, str], None] | None = None


def from_json(value: Any) -> Any:
    """What JSON text holds. Anything else is returned as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(value)
    return value
