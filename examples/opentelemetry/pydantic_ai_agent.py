"""A pydantic-ai agent whose own traces become runs. Its test model needs no key and no network.

pip install pydantic-ai-slim opentelemetry-sdk opentelemetry-exporter-otlp-proto-http
OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8000 python pydantic_ai_agent.py
"""

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel

traces = TracerProvider()
traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))

agent = Agent(TestModel(), name="orders", deps_type=int)
agent.instrument = InstrumentationSettings(tracer_provider=traces)


@agent.tool
def look_up_order(context: RunContext[int]) -> str:
    if context.deps % 4 == 0:
        raise ConnectionError("the order service refused the connection")
    return "shipped"


for order in range(8):
    try:
        print(agent.run_sync("Where is my order?", deps=order, metadata={"strop.task": f"order-{order}"}).output)
    except ConnectionError as error:
        print(error)

traces.shutdown()
