"""Which operations are tools, and how each is described."""

from enum import IntEnum
from functools import cache
from typing import Any

from mcp.types import Tool, ToolAnnotations

from strop.app.core import Listing, Operation

PAGE = 10
LONGEST_PAGE = 50


class Access(IntEnum):
    """What a caller may do. Each level includes those before it."""

    read = 0
    steer = 1
    approve = 2


# Few, because every tool costs each of the model's prompts its description. A line here makes an operation one.
TOOLS = {
    "list_agents": Access.read,
    "list_patterns": Access.read,
    "list_runs": Access.read,
    "get_run": Access.read,
    "compare_sides": Access.read,
    "list_flaky_tasks": Access.read,
    "list_lessons": Access.read,
    "list_experiments": Access.read,
    "get_experiment": Access.read,
    "list_decisions": Access.read,
    "suggest_lesson": Access.steer,
    "start_experiment": Access.steer,
    "stop_experiment": Access.steer,
    "approve_proposal": Access.approve,
    "approve_lesson": Access.approve,
}


@cache
def describe(operation: Operation[Any, Any]) -> Tool:
    schema = _shortened(operation.request_type.model_json_schema())
    if issubclass(operation.request_type, Listing):
        schema["properties"]["limit"] |= {"default": PAGE, "maximum": LONGEST_PAGE}
    hints = ToolAnnotations(
        read_only_hint=not operation.is_action,
        destructive_hint=TOOLS[operation.name] is Access.approve,
        open_world_hint=False,
    )
    return Tool(name=operation.name, description=operation.description, input_schema=schema, annotations=hints)


def _shortened(schema: dict[str, Any]) -> dict[str, Any]:
    """Without titles, lengths and nulls, which tell a model nothing."""
    kinds = [it for it in schema.get("anyOf", ()) if it.get("type") != "null"]
    if len(kinds) == 1:
        schema = kinds[0] | {key: it for key, it in schema.items() if key != "anyOf"}
    short = {key: it for key, it in schema.items() if it is not None and key not in ("title", "minLength", "maxLength")}
    for key in short.keys() & {"properties", "$defs"}:
        short[key] = {name: _shortened(it) for name, it in short[key].items()}
    return short
