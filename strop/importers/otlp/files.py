"""OTLP JSON files, as the Collector's file exporter and trace stores write them."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec

from strop.importers.otlp.messages import Export, decode_json
from strop.importers.otlp.reading import Piece, read_evaluations, read_spans, refusal
from strop.importers.otlp.trace import TracesWithoutRuns, has_no_run, in_time_order, settle, without_repeated_calls
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run

HELD_SPANS = 500_000

_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics", "batches")
# The query APIs of Tempo and Jaeger put the export under one of these.
_WRAPPERS = ("trace", "result")


def is_otlp(first_json_value: Any) -> bool:
    """Whether a file that starts with this value, or with this array, holds OTLP."""
    document = first_json_value[0] if isinstance(first_json_value, list) and first_json_value else first_json_value
    return _export_in(document) is not None


def plain_export(raw: bytes) -> Export | None:
    """The usual document, read several times quicker than as JSON values. None for any other."""
    with suppress(ValueError, RecursionError):
        if (export := decode_json(raw)).resource_spans or export.resource_logs:
            return export
    return None


def read_otlp(
    documents: Iterable[Any], agent: str | None, origin: str, note: Callable[[str], object] | None = None
) -> Iterator[AnyEvent]:
    """The runs, scores and rejections in a file's exports or JSON values. `agent` is for spans that name none.

    A trace may be spread over the file in any order, so its events come at the end, or once `HELD_SPANS` are held.
    Traces that give no run are counted in a rejection, or to `note` if the file has given runs.
    """
    runless, has_runs = TracesWithoutRuns(), False
    for event in _read(documents, agent, origin, runless):
        has_runs |= isinstance(event, Run)
        yield event
    for cause in runless.causes():
        if has_runs and note:
            note(f"{cause}.")
        else:
            yield refusal("", "", cause, origin, repeats_of=origin)


def _read(documents: Iterable[Any], agent: str | None, origin: str, runless: TracesWithoutRuns) -> Iterator[AnyEvent]:
    traces: OrderedDict[str, dict[str, Piece]] = OrderedDict()
    held = 0
    exports = chain.from_iterable(it if isinstance(it, list) else [it] for it in documents)
    for number, document in enumerate(exports, 1):
        place = f"{origin}:{number}"
        try:
            export = document if isinstance(document, Export) else _as_export(document)
        except (ValueError, RecursionError) as error:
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
            yield from _events([oldest], origin, runless)
    yield from _events(traces.values(), origin, runless)


def _as_export(document: Any) -> Export:
    return Export() if document == {} else decode_json(msgspec.json.encode(_export_in(document)))


def _export_in(document: Any) -> dict[str, Any] | None:
    # An event may have a field of its own by one of these names.
    if not isinstance(document, dict) or "success" in document:
        return None
    for export in (document, *map(document.get, _WRAPPERS)):
        if isinstance(export, dict) and any(isinstance(export.get(signal), list) for signal in _SIGNALS):
            return export
    return None


def _events(traces: Iterable[dict[str, Piece]], origin: str, runless: TracesWithoutRuns) -> list[AnyEvent]:
    events: list[AnyEvent] = []
    for trace in without_repeated_calls([list(trace.values()) for trace in traces]):
        verdicts = list(settle(trace, True, origin))
        events += (event for _, made in verdicts for event in made)
        if not verdicts and has_no_run(trace):
            runless.add(trace)
    return in_time_order(events)
