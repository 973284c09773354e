"""The Vercel AI SDK's `experimental_telemetry`, in versions 5 and 6."""

from strop_schemas.spans.step import Role
from strop_schemas.spans.tracers import tracer

_OPERATION, _FUNCTION = "ai.operationId", "ai.telemetry.functionId"
_RUNS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def _adapt(attributes: tracer.Attributes, name: str, scope: str) -> None:
    operation, role = str(attributes[_OPERATION]), Role.STEP
    if operation in _RUNS:
        role = Role.RUN
        if function := attributes.get(_FUNCTION):
            attributes[tracer.AGENT] = function
    elif operation.endswith((".doGenerate", ".doStream")):
        role = Role.MODEL_CALL
    elif operation == "ai.toolCall":
        role = Role.TOOL
    attributes[tracer.ROLE] = role


TRACER = tracer.Tracer(
    names={
        "ai.toolCall.name": tracer.TOOL,
        "ai.model.id": tracer.MODEL,
        "ai.model.provider": tracer.PROVIDER,
        "ai.usage.promptTokens": tracer.INPUT,
        "ai.usage.inputTokens": tracer.INPUT,
        "ai.usage.tokens": tracer.INPUT,
        "ai.usage.completionTokens": tracer.OUTPUT,
        "ai.usage.outputTokens": tracer.OUTPUT,
        "ai.usage.totalTokens": tracer.TOTAL,
        "ai.usage.cachedInputTokens": tracer.CACHE_READ,
        "ai.usage.inputTokenDetails.cacheReadTokens": tracer.CACHE_READ,
        "ai.usage.inputTokenDetails.cacheWriteTokens": tracer.CACHE_WRITE,
    },
    kept=(_OPERATION, _FUNCTION),
    metadata_prefixes=("ai.telemetry.metadata.",),
    marker=_OPERATION,
    adapt=_adapt,
)
