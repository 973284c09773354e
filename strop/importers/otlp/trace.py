"""From the pieces of one trace to runs and scores. Files and HTTP both come through here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from strop.importers.otlp.pieces import Piece, Score, Step, refusal, run_id_of
from strop_schemas import limits
from strop_schemas.events import AnyEvent
from strop_schemas.events.corrections import RunScored
from strop_schemas.run import Run

# An open piece's key, and its event if it has one. With no key, a first answer for a piece that stays open.
Verdict = tuple[str | None, AnyEvent | None]

_NO_TIME = datetime.min.replace(tzinfo=UTC)


def is_open(piece: Piece) -> bool:
    """Whether it may yet become an event."""
    return isinstance(piece, Score) or piece.run is not None


def in_time_order(events: Iterable[AnyEvent]) -> list[AnyEvent]:
    return sorted(events, key=lambda event: event.timestamp or _NO_TIME)


def settle(pieces: Iterable[Piece], is_final: bool, origin: str) -> Iterator[Verdict]:
    """What can be decided now. Until the trace `is_final`, a chain waits for its ancestors and a score for its run."""
    pieces = list(pieces)
    trace = _Trace({piece.key: piece for piece in pieces if isinstance(piece, Step)}, is_final)
    yield from trace.runs()
    for score in pieces:
        if not isinstance(score, Score):
            continue
        if run := trace.run_at(score.parent):
            yield score.key, _scored(score, run.agent, run.run_id)
        elif score.agent and (is_final or score.parent not in trace.steps):
            guess = _scored(score, score.agent, run_id_of(score.trace_id, score.parent))
            yield score.key if is_final else None, guess
        elif is_final:
            cause = "no run is known for this evaluation: send its trace, or name its agent in gen_ai.agent.name"
            yield score.key, refusal(score.trace_id, score.parent, cause, origin)


class _Trace:
    def __init__(self, steps: dict[str, Step], is_final: bool) -> None:
        self.steps = steps
        self._order, self._above = _from_the_top(steps)
        # The spans whose ancestors are all known, and those below a framework's span in their own process.
        self._rooted: set[str] = set()
        self._enclosed: set[str] = set()
        for step in self._order:
            if is_final or not step.parent or step.has_remote_parent or step.parent in self._rooted:
                self._rooted.add(step.key)
            above = self._above.get(step.key)
            if above and not step.has_remote_parent and (steps[above].in_framework or above in self._enclosed):
                self._enclosed.add(step.key)
        self._owners: dict[str, Run] = {}
        self._runs: dict[str, Run] = {}

    def runs(self) -> Iterator[Verdict]:
        own_reports = {_story(it.run): it.run for it in self._order if it.run and it.certain and not it.is_call}
        for step in self._order:
            if owner := self._owners.get(self._above.get(step.key, "")):
                self._owners[step.key] = owner
            if not step.run:
                continue
            if step.is_call and _story(step.run) in own_reports:
                # A caller's or a gateway's view of a run that the agent reports itself.
                self._owners[step.key] = own_reports[_story(step.run)]
                yield step.key, None
            elif step.key in self._enclosed and not step.certain:
                yield step.key, None
            elif step.key in self._rooted or step.certain:
                self._owners[step.key] = self._runs[step.key] = step.run
        totals = self._totals() if self._runs else {}
        for key, run in self._runs.items():
            yield key, _with_usage(run, totals[key])

    def run_at(self, key: str) -> Run | None:
        """The run that the span is or lies in, or else the trace's only one. For use after `runs`."""
        if key not in self._owners and key in self._rooted and len(self._runs) == 1:
            return next(iter(self._runs.values()))
        return self._owners.get(key)

    def _totals(self) -> dict[str, Step]:
        """Each span with the usage below it. A parent's own figure repeats its children's, so the larger counts."""
        totals: dict[str, Step] = {}
        children: defaultdict[str | None, list[Step]] = defaultdict(list)
        for step in reversed(self._order):
            below = children.pop(step.key, [])
            totals[step.key] = total = replace(
                step,
                tokens=_larger(step.tokens, [it.tokens for it in below]),
                cost_usd=_larger(step.cost_usd, [it.cost_usd for it in below]),
                model=step.model or min((it.model for it in below if it.model), default=None),
            )
            children[self._above.get(step.key)].append(total)
        return totals


def _story(run: Run) -> tuple[str, bool]:
    return run.agent.lower().replace("-", "_"), run.success


def _from_the_top(steps: dict[str, Step]) -> tuple[list[Step], dict[str, str]]:
    """Parents before their children, and the span above each. One whose parent is missing lies below the root."""
    roots = [key for key, step in steps.items() if not step.parent]
    children: defaultdict[str | None, list[Step]] = defaultdict(list)
    for _, step in sorted(steps.items()):
        adopter = roots[0] if step.parent and len(roots) == 1 else None
        children[step.parent if step.parent in steps else adopter].append(step)
    order, above = children[None], {}
    for step in order:
        for child in children.pop(step.key, ()):
            order.append(child)
            above[child.key] = step.key
    # The parents of any others form a loop, so each stands alone.
    return order + [steps[key] for key in sorted(steps.keys() - {step.key for step in order})], above


def _larger(own: float | None, below: list[float | None]) -> float | None:
    parts = [part for part in below if part is not None]
    return min(max(own or 0, sum(parts)), limits.AMOUNT) if parts else own


def _with_usage(run: Run, total: Step) -> Run:
    run = replace(run)
    if run.tokens is None and total.tokens is not None:
        run.tokens = round(total.tokens)
    if run.cost_usd is None and total.cost_usd is not None:
        run.cost_usd = round(total.cost_usd, 12)
    if total.model and len(run.context or ()) < limits.CONTEXT_KEYS:
        run.context = {"model": total.model} | (run.context or {})
    return run


def _scored(score: Score, agent: str, run_id: str) -> RunScored:
    event_id = f"{score.key}-{run_id}"[: limits.NAME_CHARS]
    return RunScored(agent=agent, run_id=run_id, score=score.score, event_id=event_id, timestamp=score.timestamp)
