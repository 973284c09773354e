"""Reports a run, its tokens and an evaluation with the stock OpenTelemetry SDK, and no Strop code.

pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http
OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8000 python own_spans.py
"""

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.logs import LogRecord
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

traces, logs = TracerProvider(), LoggerProvider()
traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
tracer = traces.get_tracer("example")

run = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support", "strop.task": "refund-17"}
with tracer.start_as_current_span("invoke_agent support", attributes=run):
    with tracer.start_as_current_span("chat") as chat:
        chat.set_attributes({"gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 30})
    result = {"gen_ai.evaluation.name": "helpfulness", "gen_ai.evaluation.score.value": 0.9}
    logs.get_logger("example").emit(LogRecord(event_name="gen_ai.evaluation.result", attributes=result))

traces.shutdown()
logs.shutdown()
