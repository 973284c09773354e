"""The client beside an OpenTelemetry tracer: one run, with the client's assignment and the spans' tokens.

Spans that start inside a run are read in this process, and are marked so that a server makes no second run of them.
Without OpenTelemetry's SDK in the program, nothing here does anything.
"""

import gc
import logging
import sys
import threading
from contextvars import ContextVar
from functools import cache
from typing import Any, Protocol
from weakref import WeakSet

from strop_schemas import limits
from strop_schemas.redaction import redact, redact_runs
from strop_schemas.run import Run
from strop_schemas.spans.outcome import outcome_of
from strop_schemas.spans.reading import AROUND_CLIENT_RUN, IN_CLIENT_RUN, client_mark, describe
from strop_schemas.spans.step import Step
from strop_schemas.spans.totals import parents_first, total_of_all
from strop_schemas.spans.tracers import known_as

logger = logging.getLogger("strop.client")

_SPANS_A_RUN = 10_000
_lock = threading.Lock()
_known_clients: WeakSet["_Client"] = WeakSet()
# Each known client's `current`, in a tuple that any thread may read while it is replaced.
_current_runs: tuple[Any, ...] = ()
_providers: WeakSet[Any] = WeakSet()


class _Client(Protocol):
    defaults: dict[str, Any]
    current: ContextVar[Any]


class RunSpans:
    """The spans that started while a run was current."""

    __slots__ = ("mark", "outer", "spans", "trace_id")

    def __init__(self, mark: str, outer: "RunSpans | None", trace_id: int) -> None:
        self.mark, self.outer, self.trace_id = mark, outer, trace_id
        self.spans: list[Any] = []

    def add_to(self, run: Run) -> None:
        """Fill in the run's trace id, tokens, cost, model and failed steps, unless the agent gave them itself."""
        try:
            steps = {step.key: step for step in map(_step, self.spans[:]) if step.end}
            trace_id = self.trace_id or next((span.get_span_context().trace_id for span in self.spans), 0)
            run.trace_id = run.trace_id or (f"{trace_id:032x}" if trace_id else None)
            total_of_all(*parents_first(steps)).add_to(run)
        except Exception as error:
            logger.warning("a run is recorded without what its spans say: %s", error)
        redact_runs([run])


def watch(client: _Client, run_id: str, outer: RunSpans | None) -> RunSpans | None:
    """Called as a run begins."""
    if "opentelemetry.sdk.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    _listen(client, trace.get_tracer_provider())
    around = trace.get_current_span()
    found = RunSpans(client_mark(client.defaults["agent"], run_id), outer, around.get_span_context().trace_id)
    if around.is_recording():
        around.set_attribute(AROUND_CLIENT_RUN, found.mark)
    return found


def _listen(client: _Client, global_provider: Any) -> None:
    global _current_runs
    if client in _known_clients and global_provider in _providers:
        return
    with _lock:
        providers = [global_provider] if client in _known_clients else [global_provider, *_all_providers()]
        _known_clients.add(client)
        _current_runs = tuple(it.current for it in _known_clients)
        for provider in providers:
            if provider not in _providers and hasattr(provider, "add_span_processor"):
                provider.add_span_processor(_processor())
            _providers.add(provider)


def _all_providers() -> list[Any]:
    """Instrumentors are often handed a provider that is not the global one, and OpenTelemetry lists none of those."""
    from opentelemetry.sdk.trace import TracerProvider

    kinds = (TracerProvider, *TracerProvider.__subclasses__())
    return [it for it in gc.get_referrers(*kinds) if type(it) in kinds and vars(it)]


@cache
def _processor() -> Any:
    from opentelemetry.sdk.trace import SpanProcessor

    class Marker(SpanProcessor):
        def on_start(self, span: Any, parent_context: Any = None) -> None:
            for current in _current_runs:
                if (run := current.get()) is not None and run.is_open and (inside := run.spans) is not None:
                    span.set_attribute(IN_CLIENT_RUN, inside.mark)
                    while inside is not None:
                        if len(inside.spans) < _SPANS_A_RUN:
                            inside.spans.append(span)
                        inside = inside.outer

    return Marker()


def _step(span: Any) -> Step:
    parent = f"{span.parent.span_id:016x}" if span.parent else ""
    step = Step("", f"{span.get_span_context().span_id:016x}", parent, start=span.start_time, end=span.end_time or 0)
    if not step.end:
        return step
    attributes = _known(span.attributes)
    describe(step, attributes, span.name, span.instrumentation_scope.name if span.instrumentation_scope else "")
    raised = next((_known(event.attributes) for event in reversed(span.events) if event.name == "exception"), None)
    error, _ = outcome_of(span.status.status_code.value, span.status.description or "", attributes, raised)
    step.error = error and redact(error.encode(errors="backslashreplace").decode(), limits.TEXT_CHARS)
    return step


def _known(attributes: Any) -> dict[str, Any]:
    return {
        name: value
        for key, value in (attributes or {}).items()
        if (name := known_as(key)) and isinstance(value, str | int | float)
    }
