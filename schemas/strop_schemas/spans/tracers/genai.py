"""OpenTelemetry's own conventions, as pydantic-ai, Strands, Google's ADK and the official instrumentors write them."""

from strop_schemas.spans.step import Role
from strop_schemas.spans.tracers import tracer

_AGGREGATED = {
    "gen_ai.aggregated_usage.input_tokens": tracer.INPUT,
    "gen_ai.aggregated_usage.output_tokens": tracer.OUTPUT,
    "gen_ai.aggregated_usage.cache_read.input_tokens": tracer.CACHE_READ,
    "gen_ai.aggregated_usage.cache_creation.input_tokens": tracer.CACHE_WRITE,
}
_ROLES = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), Role.RUN),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm"), Role.MODEL_CALL),
    "execute_tool": Role.TOOL,
}


def _adapt(attributes: tracer.Attributes, name: str, scope: str) -> None:
    attributes[tracer.ROLE] = _ROLES.get(attributes[tracer.OPERATION], Role.STEP)
    for own, usual in _AGGREGATED.items():
        if own in attributes:
            attributes[usual], attributes[tracer.IS_RUN_TOTAL] = attributes[own], True


TRACER = tracer.Tracer(
    names={
        "gen_ai.system": tracer.PROVIDER,
        "gen_ai.usage.prompt_tokens": tracer.INPUT,
        "gen_ai.usage.completion_tokens": tracer.OUTPUT,
        "gen_ai.usage.cache_read_input_tokens": tracer.CACHE_READ,
        "gen_ai.usage.input_tokens.cached": tracer.CACHE_READ,
        "gen_ai.usage.details.cache_read_tokens": tracer.CACHE_READ,
        "gen_ai.usage.cache_creation_input_tokens": tracer.CACHE_WRITE,
        "gen_ai.usage.cache_write_input_tokens": tracer.CACHE_WRITE,
        "gen_ai.usage.details.cache_write_tokens": tracer.CACHE_WRITE,
        "operation.cost": tracer.COST,
        "deployment.environment": "deployment.environment.name",
        "feature_flag.variant": "feature_flag.result.variant",
        "strands.cancellation.type": "cancellation",
    },
    kept=(
        *(
            tracer.AGENT,
            tracer.TOOL,
            tracer.OPERATION,
            tracer.MODEL,
            tracer.PROVIDER,
            tracer.METADATA,
            tracer.INPUT,
            tracer.OUTPUT,
            tracer.TOTAL,
        ),
        *(tracer.CACHE_READ, tracer.CACHE_WRITE, tracer.COST, tracer.INPUT_COST, tracer.OUTPUT_COST, *_AGGREGATED),
        *("gen_ai.agent.version", "gen_ai.workflow.name", "gen_ai.response.model", "feature_flag.result.variant"),
        *("gen_ai.evaluation.name", "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label", "event.name"),
        *("error.type", "exception.type", "exception.message", "exception.escaped", "exception.stacktrace"),
        *("service.name", "service.version", "deployment.environment.name", "vcs.ref.head.revision"),
    ),
    marker=tracer.OPERATION,
    adapt=_adapt,
)
