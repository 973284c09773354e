"""From the pieces of one trace to runs and scores. Files, HTTP and Kafka all come through here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from strop.importers.otlp.reading import Piece, Score, refusal, run_id_of
from strop_schemas import limits
from strop_schemas.events import AnyEvent
from strop_schemas.events.corrections import RunScored
from strop_schemas.run import Run
from strop_schemas.spans.step import Role, Step
from strop_schemas.spans.totals import Total, parents_first, recorded_twice, total_of_all, totals_of

# The key of a piece that is now decided, and its events. With no key, a provisional answer: the piece stays open.
Verdict = tuple[str | None, Sequence[AnyEvent]]
# A run's agent and id.
Owner = tuple[str, str]

# The key under which the run of a trace with no agent span is decided.
WHOLE_TRACE = "trace"

_NO_TIME = datetime.min.replace(tzinfo=UTC)
_MOST_SERVICES = 20


def is_open(piece: Piece) -> bool:
    """Whether it awaits a verdict."""
    return isinstance(piece, Score) or (piece.role >= Role.CHAIN and piece.run is not None)


def in_time_order(events: Iterable[AnyEvent]) -> list[AnyEvent]:
    return sorted(events, key=lambda event: event.timestamp or _NO_TIME)


def has_no_run(pieces: Sequence[Piece]) -> bool:
    """Whether the trace has spans, and none of them can give a run or belongs to one."""
    steps = [piece for piece in pieces if isinstance(piece, Step)]
    return bool(steps) and not any(step.role >= Role.MODEL_CALL or _client_run(step) for step in steps)


def without_repeated_calls(traces: list[list[Piece]]) -> list[list[Piece]]:
    """Drop each trace that only repeats a model call of another. A second instrumentor often starts its own trace."""
    lone = {id(it[0]) for it in traces if len(it) == 1 and _is_bare_call(it[0])}
    if not lone:
        return traces
    steps = (piece for trace in traces for piece in trace if isinstance(piece, Step))
    strays = {id(inner if id(inner) in lone else outer) for inner, outer in recorded_twice(steps)} & lone
    return [trace for trace in traces if id(trace[0]) not in strays]


class TracesWithoutRuns:
    """Counts the traces that gave no run, by the service that sent them."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def add(self, pieces: Sequence[Piece]) -> None:
        top = min((it for it in pieces if isinstance(it, Step)), key=lambda step: (bool(step.parent), step.start))
        service = top.run.agent if top.run and top.run.agent != top.label else ""
        if service not in self.counts and len(self.counts) >= _MOST_SERVICES:
            service = ""
        self.counts[service] += 1
        self.examples.setdefault(service, f"{top.trace_id} ({top.label})")

    def causes(self) -> list[str]:
        return [
            f"{count:,} trace{'s' * (count > 1)}{service and f' of {service}'} gave no run, for no span is an agent, a"
            f" workflow or a model call, or has strop.success; one is {self.examples[service]}"
            for service, count in self.counts.items()
        ]


def settle(pieces: Sequence[Piece], is_final: bool, origin: str) -> Iterator[Verdict]:
    """What can be decided now. Until the trace `is_final`, a chain waits for its ancestors and a score for its run."""
    trace = _Trace({piece.key: piece for piece in pieces if isinstance(piece, Step)}, is_final)
    yield from trace.runs()
    for score in pieces:
        if not isinstance(score, Score):
            continue
        if owner := trace.owner_of(score.parent):
            yield score.key, _scored(score, *owner)
        elif score.agent and (is_final or score.parent not in trace.steps):
            guess = _scored(score, score.agent, run_id_of(score.trace_id, score.parent))
            yield score.key if is_final else None, guess
        elif is_final:
            cause = "no run is known for this evaluation: send its trace, or name its agent in gen_ai.agent.name"
            yield score.key, [refusal(score.trace_id, score.parent, cause, origin)]


class _Inner(NamedTuple):
    """A run directly inside a span. Of one that the client reports, the outcome is not known."""

    owner: Owner
    success: bool | None


class _Trace:
    def __init__(self, steps: dict[str, Step], is_final: bool) -> None:
        self.steps, self._is_final = steps, is_final
        self._order, self._above = parents_first(steps)
        # The spans whose ancestors are all known, and those below a framework's span in their own process.
        self._rooted: set[str] = set()
        self._enclosed: set[str] = set()
        for step in self._order:
            if is_final or not step.parent or step.is_entry or step.parent in self._rooted:
                self._rooted.add(step.key)
            above = self._above.get(step.key)
            if above and not step.is_entry and (steps[above].role is not Role.PLAIN or above in self._enclosed):
                self._enclosed.add(step.key)
        # The run that each span is, repeats or (for the client's runs) lies in.
        self._owners: dict[str, Owner] = {}

    def runs(self) -> Iterator[Verdict]:
        runs: dict[str, Run] = {}
        has_client_run = False
        for step in self._order:
            has_client_run |= bool(step.in_client_run or step.around_client_run)
            if step.in_client_run:
                self._owners[step.key] = step.in_client_run
            if step.run is None or step.role < Role.CHAIN:
                continue
            if step.role is Role.CHAIN and step.key in self._enclosed:
                yield step.key, ()
            elif step.role is not Role.CHAIN or step.key in self._rooted:
                runs[step.key] = step.run
        if runs:
            totals = totals_of(self._order, self._above, runs | self._owners)
            repeats = self._repeats(runs, totals) if len(runs) > 1 or has_client_run else {}
            for key, run in runs.items():
                self._owners[key] = repeats.get(key) or (run.agent, run.run_id)
                if key not in repeats:
                    totals[key].add_to(run := replace(run))
                yield key, () if key in repeats else [run]
        elif whole := self._whole_trace():
            self._owners |= dict.fromkeys(self.steps, (whole.agent, whole.run_id))
            yield WHOLE_TRACE, [whole]

    def owner_of(self, key: str) -> Owner | None:
        """The run that the span is or lies in, or else the trace's only one. For use after `runs`."""
        at: str | None = key
        while at is not None and at not in self._owners:
            at = self._above.get(at)
        if at is not None:
            return self._owners[at]
        return self._only_owner if key in self._rooted else None

    @cached_property
    def _only_owner(self) -> Owner | None:
        owners = {*self._owners.values(), *filter(None, map(_client_run, self._order))}
        return owners.pop() if len(owners) == 1 else None

    def _repeats(self, runs: dict[str, Run], totals: dict[str, Total]) -> dict[str, Owner]:
        """The spans that are another view of a run, and that run. The inner one stands, since it ends first."""
        repeats: dict[str, Owner] = {}
        own_reports = {_agent_and_outcome(run): run for key, run in runs.items() if not self.steps[key].is_network_call}
        inside: defaultdict[str | None, list[_Inner]] = defaultdict(list)
        for step in reversed(self._order):
            inner = inside.pop(step.key, [])
            if owner := _client_run(step):
                inner = [_Inner(owner, None)]
            if run := runs.get(step.key):
                if step.is_network_call and (own := own_reports.get(_agent_and_outcome(run))):
                    # A caller's or a gateway's view of a run that the agent reports itself.
                    repeats[step.key] = own.agent, own.run_id
                elif inner and _only_wraps(step, run, inner, totals[step.key].calls_model):
                    repeats[step.key] = inner[0].owner
                else:
                    inner = [_Inner((run.agent, run.run_id), run.success)]
            inside[self._above.get(step.key)] += inner
        return repeats

    def _whole_trace(self) -> Run | None:
        """Model calls that lie in no run are one run: their root's, or once the trace is final, their own."""
        calls = [step for step in self._order if step.role is Role.MODEL_CALL and step.run]
        if not calls or any(step.role >= Role.CHAIN and step.key not in self._enclosed for step in self._order):
            return None
        root = next((step for step in self._order if not step.parent and step.run), None)
        is_whole = self._is_final or (root is not None and all(step.key in self._rooted for step in calls))
        first, last = root or calls[0], max(calls, key=lambda step: step.end)
        if not is_whole or first.run is None or last.run is None or any(map(_client_run, self._order)):
            return None
        run = replace(first.run)
        if root is None:
            start, end = min(step.start for step in self._order), max(step.end for step in self._order)
            run.duration_ms, run.timestamp = (end - start) / 1e6 if 0 < start <= end else None, last.run.timestamp
            # The id that the missing span would have had, so that it is a duplicate if it still comes.
            run.run_id = run_id_of(first.trace_id, self._order[0].parent)
        if run.success or root is None:
            run.success, run.error = last.run.success, last.run.error
        total = totals_of(self._order, self._above)[root.key] if root else total_of_all(self._order, self._above)
        total.add_to(run)
        return run


def _only_wraps(step: Step, run: Run, inner: list[_Inner], calls_model: bool) -> bool:
    is_same_agent = all(_plain(it.owner[0]) == _plain(run.agent) for it in inner)
    if all(it.success is None for it in inner):
        return is_same_agent or not calls_model
    if calls_model or step.has_own_fields or (not run.success and all(it.success for it in inner)):
        return False
    return step.role is Role.WRAPPER or (is_same_agent and len(inner) == 1)


def _is_bare_call(piece: Piece) -> bool:
    return isinstance(piece, Step) and piece.role is Role.MODEL_CALL and not piece.parent


def _client_run(step: Step) -> Owner | None:
    return step.in_client_run or step.around_client_run


def _plain(agent: str) -> str:
    return agent.lower().replace("-", "_")


def _agent_and_outcome(run: Run) -> tuple[str, bool]:
    return _plain(run.agent), run.success


def _scored(score: Score, agent: str, run_id: str) -> list[RunScored]:
    """The run's score, and the same under the evaluation's name."""
    return [
        RunScored(
            agent=agent,
            run_id=run_id,
            score=score.score,
            name=name,
            event_id=f"{score.key}{'n' if name else ''}-{run_id}"[: limits.NAME_CHARS],
            timestamp=score.timestamp,
        )
        for name in dict.fromkeys((None, score.name))
    ]
