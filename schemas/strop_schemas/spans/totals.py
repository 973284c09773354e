"""What a span and all below it add up to: tokens, cost and failed steps, each counted once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from strop_schemas import limits
from strop_schemas.run import FailedStep, Run
from strop_schemas.spans.prices import estimate
from strop_schemas.spans.step import Role, Step

_CALLS_COMPARED = 16


class Total(Struct, gc=False):
    tokens: int | None = None
    cost_usd: float | None = None
    is_estimated: bool = False
    # Some tokens have no price, so `cost_usd` is only a part.
    is_partial: bool = False
    model: str | None = None
    # Each failed span's label and error.
    failures: tuple[tuple[str, str], ...] = ()
    # It calls a model itself, and not only through other runs.
    calls_model: bool = False

    def add_to(self, run: Run) -> None:
        """What the run says itself stands."""
        if run.tokens is None and self.tokens is not None:
            run.tokens = min(self.tokens, int(limits.AMOUNT))
        if run.cost_usd is None and self.cost_usd is not None and not self.is_partial:
            run.cost_usd, run.cost_estimated = round(min(self.cost_usd, limits.AMOUNT), 12), self.is_estimated or None
        if self.model and len(run.context or ()) < limits.CONTEXT_KEYS:
            run.context = {"model": self.model} | (run.context or {})
        if self.failures:
            # The error that ended the run is its own, and would otherwise count twice.
            known = run.failed_steps or []
            found = [FailedStep(tool, error) for tool, error in self.failures if not _is_part(error, run.error or "")]
            run.failed_steps = [*known, *(it for it in found if it not in known)][: limits.FAILED_STEPS] or None


def parents_first(steps: dict[str, Step]) -> tuple[list[Step], dict[str, str]]:
    """Parents before their children, and the span above each. One whose parent is missing lies below the root."""
    if len(steps) == 1:
        return list(steps.values()), {}
    roots = [key for key, step in steps.items() if not step.parent]
    only_root = roots[0] if len(roots) == 1 else None
    children: defaultdict[str | None, list[Step]] = defaultdict(list)
    for step in sorted(steps.values(), key=_in_time):
        children[step.parent if step.parent in steps else only_root if step.parent else None].append(step)
    order, above = children.pop(None, []), {}
    for step in order:
        for child in children.pop(step.key, ()):
            order.append(child)
            above[child.key] = step.key
    # The parents of any others form a loop, so each stands alone.
    for key in sorted(step.key for rest in children.values() for step in rest) if children else ():
        order.append(steps[key])
    return order, above


def totals_of(order: list[Step], above: dict[str, str], runs: Collection[str] = ()) -> dict[str, Total]:
    """The total of each span. The spans in `runs` keep their failed steps to themselves."""
    totals: dict[str, Total] = {}
    children: dict[str, list[Step]] = {}
    pairs = recorded_twice(order) if above else ()
    repeats = {it.key for it, other in pairs if above.get(it.key) == above.get(other.key)}
    for step in reversed(order):
        total = totals[step.key] = Total()
        if step.key in children:
            for child in reversed(children[step.key]):
                _add(total, child, totals[child.key], child.key in runs)
        _add_own(total, step)
        if step.key in above and step.key not in repeats:
            children.setdefault(above[step.key], []).append(step)
    return totals


def total_of_all(order: list[Step], above: dict[str, str]) -> Total:
    """As if one more span lay above the topmost."""
    return totals_of([Step("", ""), *order], {step.key: above.get(step.key, "") for step in order})[""]


def recorded_twice(steps: Iterable[Step]) -> Iterator[tuple[Step, Step]]:
    """Each model call that a second instrumentor has also recorded, with that record, which encloses it in time."""
    calls = [it for it in steps if it.role is Role.MODEL_CALL]
    if len({it.recorder for it in calls}) < 2:
        return
    alike: defaultdict[int | None, list[Step]] = defaultdict(list)
    for call in sorted(calls, key=_in_time):
        tokens = (call.usage and call.usage.tokens) or None
        if tokens is None and call.error is None:
            continue
        earlier = alike[tokens]
        for other in earlier[-_CALLS_COMPARED:]:
            first, second = sorted((call.model or "", other.model or ""), key=len)
            if other.recorder != call.recorder and other.end >= call.end and first in second:
                earlier.remove(other)
                yield call, other
                break
        else:
            earlier.append(call)


def _is_part(error: str, ending: str) -> bool:
    """Whether the run's error repeats a step's, perhaps under another exception's name."""
    return (error.partition(": ")[2] or error)[:200] in ending


def _in_time(step: Step) -> tuple[int, int, str]:
    return step.start, -step.end, step.key


def _add(total: Total, child: Step, below: Total, is_run: bool) -> None:
    if below.tokens is not None:
        total.tokens = (total.tokens or 0) + below.tokens
    if below.cost_usd is not None:
        total.cost_usd = (total.cost_usd or 0) + below.cost_usd
    total.is_estimated |= below.is_estimated
    total.is_partial |= below.is_partial
    total.calls_model |= below.calls_model and not is_run
    total.model = total.model or below.model
    failures = () if is_run else below.failures
    # An error travels up through many spans. A tool or a model names it best, and else the span where it began.
    if child.error and (child.role in (Role.TOOL, Role.MODEL_CALL) or not failures):
        failures = ((child.label or "unnamed", child.error),)
    if failures:
        total.failures = tuple(dict.fromkeys(total.failures + failures))[: limits.FAILED_STEPS + 1]


def _add_own(total: Total, step: Step) -> None:
    """A span's own figures include those below it, so they replace the sum and are not added to it."""
    total.model, usage = step.model or total.model, step.usage
    is_measured_below = total.calls_model and total.tokens is not None
    total.calls_model |= step.role is Role.MODEL_CALL or usage is not None
    if usage is None:
        return
    is_larger = usage.tokens is not None and (total.tokens is None or usage.tokens > total.tokens)
    if is_larger and is_measured_below and step.role >= Role.CHAIN and not usage.is_run_total:
        # A reused agent's span may hold its total over all its runs.
        return
    if is_larger:
        total.tokens = usage.tokens
    if usage.cost_usd is not None:
        is_stated_below = total.cost_usd is not None and not total.is_estimated
        total.cost_usd = max(usage.cost_usd, total.cost_usd or 0) if is_stated_below else usage.cost_usd
        total.is_estimated = total.is_partial = False
    elif usage.tokens and (is_larger or total.is_partial) and (total.cost_usd is None or total.is_estimated):
        cost = estimate(usage, step.model or (None if total.is_partial else total.model), step.provider, step.end)
        if cost is not None and (total.cost_usd is None or not total.is_partial):
            total.cost_usd, total.is_estimated, total.is_partial = cost, True, False
        elif is_larger:
            total.is_partial = True
