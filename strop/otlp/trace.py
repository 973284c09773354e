"""From the pieces of one trace to runs and scores. Files and HTTP both come through here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from strop.otlp.pieces import Piece, Score, Step, refusal, run_id_of
from strop_schemas import limits
from strop_schemas.events import AnyEvent
from strop_schemas.events.corrections import RunScored
from strop_schemas.run import Run

_NO_TIME = datetime.min.replace(tzinfo=UTC)


def is_open(piece: Piece) -> bool:
    """Whether it may yet become an event."""
    return isinstance(piece, Score) or piece.run is not None


def in_time_order(events: Iterable[AnyEvent]) -> list[AnyEvent]:
    return sorted(events, key=lambda event: event.timestamp or _NO_TIME)


def settle(pieces: Iterable[Piece], is_final: bool, origin: str) -> Iterator[tuple[str | None, AnyEvent | None]]:
    """The key of each open piece that can be decided now, with its event if it has one.

    Until the trace `is_final`, a chain waits for its ancestors and a score for its run. An event that comes without
    a key is a first answer for a piece that stays open.
    """
    pieces = list(pieces)
    steps = {piece.key: piece for piece in pieces if isinstance(piece, Step)}
    order, children = _from_the_top(steps)
    # The run that each span belongs to, the spans below a framework's span, and those whose ancestors are all known.
    owners: dict[str, Run] = {}
    enclosed, rooted = set(), set()
    runs = []
    own_reports = {_story(it.run): it.run for it in order if it.run and it.certain and not it.is_call}
    for step in order:
        parent = steps.get(step.parent)
        if parent and (parent.in_framework or parent.key in enclosed):
            enclosed.add(step.key)
        if is_final or not step.parent or step.has_remote_parent or step.parent in rooted:
            rooted.add(step.key)
        if step.parent in owners:
            owners[step.key] = owners[step.parent]
        if not step.run:
            continue
        is_inner = step.key in enclosed and not step.has_remote_parent
        if step.is_call and _story(step.run) in own_reports:
            # A caller's or a gateway's view of a run that the agent reports itself.
            owners[step.key] = own_reports[_story(step.run)]
            yield step.key, None
        elif step.certain or (step.key in rooted and not is_inner):
            owners[step.key] = step.run
            runs.append(step)
        elif is_inner:
            yield step.key, None
    if runs:
        totals = _totals(order, children)
        for step in runs:
            yield step.key, _with_usage(owners[step.key], totals[step.key])
    for score in pieces:
        if isinstance(score, Score):
            if run := owners.get(score.parent):
                yield score.key, _scored(score, run.agent, run.run_id)
            elif score.agent and (is_final or score.parent not in steps):
                yield (
                    score.key if is_final else None,
                    _scored(score, score.agent, run_id_of(score.trace_id, score.parent)),
                )
            elif is_final:
                cause = "no run is known for this evaluation: send its trace, or name its agent in gen_ai.agent.name"
                yield score.key, refusal(score.trace_id, score.parent, cause, origin)


def _story(run: Run) -> tuple[str, bool]:
    return run.agent.lower().replace("-", "_"), run.success


def _from_the_top(steps: dict[str, Step]) -> tuple[list[Step], dict[str, list[Step]]]:
    """Parents before their children. A span whose parent is missing still lies below the trace's root."""
    children: dict[str, list[Step]] = defaultdict(list)
    order = []
    roots = [key for key, step in steps.items() if not step.parent]
    for _, step in sorted(steps.items()):
        if step.parent in steps:
            children[step.parent].append(step)
        elif step.parent and len(roots) == 1:
            children[roots[0]].append(step)
        else:
            order.append(step)
    for step in order:
        order += children.get(step.key, ())
    if len(order) < len(steps):
        # Their parents form a loop, so each stands alone.
        looped = steps.keys() - {step.key for step in order}
        order += [steps[key] for key in sorted(looped)]
        children = {key: below for key, below in children.items() if key not in looped}
    return order, children


def _totals(order: list[Step], children: dict[str, list[Step]]) -> dict[str, Step]:
    """Each span with the usage below it. A parent's own figure repeats its children's, so the larger counts."""
    totals: dict[str, Step] = {}
    for step in reversed(order):
        below = [totals[child.key] for child in children.get(step.key, ())]
        totals[step.key] = replace(
            step,
            tokens=_larger(step.tokens, [it.tokens for it in below]),
            cost_usd=_larger(step.cost_usd, [it.cost_usd for it in below]),
            model=step.model or min((it.model for it in below if it.model), default=None),
        )
    return totals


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
