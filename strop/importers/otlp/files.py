"""OTLP JSON files, as the Collector's file exporter and trace stores write them."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from strop.importers.otlp.messages import Export
from strop.importers.otlp.pieces import Piece, read_evaluations, read_spans, refusal
from strop.importers.otlp.trace import in_time_order, settle
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection

HELD_SPANS = 500_000

_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics", "batches")
# The query APIs of Tempo and Jaeger put the export under one of these.
_WRAPPERS = ("trace", "result")


def is_otlp(first_json_value: Any) -> bool:
    """Whether a file that starts with this value, or with this array, holds OTLP."""
    document = first_json_value[0] if isinstance(first_json_value, list) and first_json_value else first_json_value
    return _export_in(document) is not None


def read_otlp(documents: Iterable[Any], agent: str | None, origin: str) -> Iterator[AnyEvent]:
    """The runs, scores and rejections in a file, each with an id. `agent` is for spans that name none.

    A trace may be spread over the file in any order, so its events come at the end, or once `HELD_SPANS` are held.
    """
    traces: OrderedDict[str, dict[str, Piece]] = OrderedDict()
    held = 0
    exports = chain.from_iterable(it if isinstance(it, list) else [it] for it in documents)
    for number, document in enumerate(exports, 1):
        place = f"{origin}:{number}"
        try:
            export = msgspec.convert(
                _export_in(document) or (document if document == {} else None), Export, strict=False
            )
        except msgspec.ValidationError as error:
            yield refusal("", "", f"{place} is not an OTLP export: {error}", place)
            continue
        for piece in chain(read_spans(export, agent, place), read_evaluations(export, agent, place)):
            if isinstance(piece, Rejection):
                yield piece
                continue
            trace = traces.setdefault(piece.trace_id, {})
            traces.move_to_end(piece.trace_id)
            held += piece.key not in trace
            trace.setdefault(piece.key, piece)
        while held > HELD_SPANS:
            _, oldest = traces.popitem(last=False)
            held -= len(oldest)
            yield from _events([oldest], origin)
    yield from _events(traces.values(), origin)


def _export_in(document: Any) -> dict[str, Any] | None:
    # An event may have a field of its own by one of these names.
    if not isinstance(document, dict) or "success" in document:
        return None
    for export in (document, *map(document.get, _WRAPPERS)):
        if isinstance(export, dict) and any(isinstance(export.get(signal), list) for signal in _SIGNALS):
            return export
    return None


def _events(traces: Iterable[dict[str, Piece]], origin: str) -> list[AnyEvent]:
    return in_time_order(event for trace in traces for _, event in settle(trace.values(), True, origin) if event)
