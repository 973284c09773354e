"""What a revision or a strategy fixed and broke, and whether a loop of changes still pays."""

from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pydantic import Field

from strop.app.core import Filter, Listing, Page, Request, Result, Role, Session, paged, question, the_agent, together
from strop.app.totals import totals
from strop.formats import quoted
from strop_schemas.errors import Ambiguous, NotFound, StropError
from strop_schemas.fields import Name, Text
from strop_schemas.policy import Policy
from strop_schemas.rows.convergence import Reading

Dimension = Literal["revision", "strategy"]

DETAILED_AGENTS = 5
_RESIDUAL_PATTERNS = 10

# The queries name the dimension's column as SIDE.
_BOTH_SIDES = "agent = {agent:String} AND SIDE IN ({before:String}, {after:String})"
_TASKS = f"""
    SELECT
        task,
        [
            sumIf(runs, SIDE = {{before:String}}), sumIf(runs, SIDE = {{before:String}} AND passes = 0),
            sumIf(runs, SIDE = {{after:String}}), sumIf(runs, SIDE = {{after:String}} AND passes = 0)
        ] AS counts,
        groupUniqArrayIf(pattern_id, passes = 0) AS pattern_ids
    FROM {totals("outcome")} WHERE {_BOTH_SIDES} AND task IS NOT NULL GROUP BY task ORDER BY task
"""
_PATTERNS = "SELECT key AS pattern_id, template, category FROM report_pattern WHERE agent = {agent:String}"
_RESIDUAL = f"""
    SELECT pattern_id, template, category, failures, tasks, failures_before
    FROM (
        SELECT pattern_id, sumIf(runs, SIDE = {{after:String}}) AS failures,
            uniqExactIf(task, SIDE = {{after:String}}) AS tasks,
            sumIf(runs, SIDE = {{before:String}}) AS failures_before
        FROM {totals("outcome")} WHERE {_BOTH_SIDES} AND passes = 0 GROUP BY pattern_id HAVING failures > 0
    ) AS failed LEFT ANY JOIN ({_PATTERNS}) AS known USING pattern_id
    ORDER BY failures DESC, pattern_id LIMIT {_RESIDUAL_PATTERNS}
"""
_CHANGE = """
    SELECT context['change_kind'] AS kind, context['change_target'] AS target
    FROM runs WHERE agent = {agent:String} AND block = {block:UInt64} AND place = {place:UInt64}
"""
_NAMES = f"""
    SELECT SIDE AS name, min(first_place) AS place, argMin(block, first_place) AS block FROM {totals("stretch")}
    WHERE agent = {{agent:String}} AND startsWith(SIDE, {{start:String}})
    GROUP BY name ORDER BY name != {{start:String}}, name LIMIT 2
"""
_LATEST = """
    SELECT * FROM (
        SELECT agent, revision, previous, returned_to, reading, advice, number AS revision_count
        FROM convergence ORDER BY number DESC LIMIT 1 BY agent
    )
"""
_STEPS = """
    SELECT * FROM (
        SELECT * FROM convergence WHERE agent IN {agents:Array(String)}
        ORDER BY number DESC LIMIT {limit:UInt32} BY agent
    ) ORDER BY number
"""
_KINDS = """
    SELECT change_kind, count() AS revisions, sum(c.better) AS better, sum(c.worse) AS worse,
        sum(c.fixes) AS fixes, sum(c.regressions) AS regressions, countIf(reading = 'improving') AS improving
    FROM convergence AS c WHERE agent = {agent:String} AND change_kind IS NOT NULL
    GROUP BY change_kind ORDER BY fixes - regressions DESC, change_kind
"""


class RemainingFailure(Result):
    pattern_id: str | None = Field(description="Null for failures with no error text.")
    template: str
    category: str
    failures: int
    tasks: int
    failures_before: int


class Change(Result):
    """Only tasks that ran on both sides count, and each counts once however often it ran."""

    tasks: int
    success_before: float | None
    success_after: float | None
    p_value: float = Field(description="The chance of so large a change, in either direction, if nothing changed.")
    z: float
    reading: Reading
    advice: str
    better: int = Field(description="Tasks whose pass rate rose. The reading weighs all of them.")
    worse: int
    fixes: int = Field(description="Those of them that rose beyond the noise of reruns.")
    regressions: int
    fixed: list[str]
    regressed: list[str]
    rerun: list[str] = Field(description="The tasks that would settle an unknown reading.")
    within_noise: int = Field(description="Tasks whose pass rate moved by no more than the noise explains.")
    noise: float | None = Field(description="How often two runs of a task disagree. Null unless most were rerun.")
    change_kind: str | None
    interference: list[str] | None = Field(None, description="Regressed tasks outside the change's targets.")


class MovedTask(Result):
    task: str
    before: float = Field(description="Its pass rate.")
    after: float
    runs_before: int
    runs_after: int
    beyond_noise: bool


class SideComparison(Change):
    agent: str
    by: Dimension
    before: str
    after: str
    moved: list[MovedTask] = Field(description="Every task whose pass rate changed, worst first.")
    broken: list[str] = Field(description="Tasks whose own runs show a fall beyond chance.")
    unconfirmed: list[str] = Field(description="Tasks that switched outright, but within the noise.")
    unshared_tasks: int
    targets: list[str]
    residual: list[RemainingFailure] = Field(description="The commonest failures after. Empty for a reporter.")
    failed_check: str | None = Field(description="Why a gate on this comparison fails. Null if it passes.")


class CompareSides(Request):
    before: Name = Field(description="A revision (its start will do) or a strategy.")
    after: Name
    agent: Name | None = None
    by: Dimension | None = Field(None, description="What they are, if they could be either.")
    targets: list[Text] = Field([], description="What the change was aimed at. By default, its `change_target`.")


@question(Role.reporter, reads_runs=True)
def compare_sides(session: Session, request: CompareSides) -> SideComparison:
    """Every task that a revision or strategy fixed and broke, and whether success changed beyond chance."""
    from strop_processors.convergence.comparison import compare, has_switched, surely_broken
    from strop_processors.convergence.reading import is_covered, judge
    from strop_processors.convergence.targets import CATEGORY, PATTERN, is_targeted, parse_targets

    agent = the_agent(session, request.agent)
    by, ((before, *_), (after, place, block)) = _find_sides(session, agent, request)

    def query(sql: str) -> list[dict[str, Any]]:
        return session.query(sql.replace("SIDE", by), agent=agent, before=before, after=after)

    rows = together(
        tasks=lambda: query(_TASKS),
        # It quotes errors, which a CI job's token may not read.
        residual=lambda: query(_RESIDUAL) if Role.viewer in session.caller.roles else [],
    )
    tasks = {row["task"]: row for row in rows["tasks"]}
    tasks_before = [task for task, row in tasks.items() if row["counts"][0]]
    tables = {task: tuple(row["counts"]) for task, row in tasks.items() if all(row["counts"][::2])}
    (settings,) = query("SELECT policy FROM policies WHERE agent = {agent:String}")
    found, broken = compare(tables), surely_broken(tables)
    # One comparison is no loop, so it cannot have converged.
    policy = Policy.model_validate_json(settings["policy"]).model_copy(update={"convergence_stalls": 2})
    judgement = judge(found, tables, tasks_before, (before, after), policy)

    (change,) = session.query(_CHANGE, agent=agent, block=block, place=place)
    targets, named = request.targets or parse_targets(change["target"]), {*found.fixed, *found.regressed}
    categories = {row["pattern_id"]: row["category"] for row in query(_PATTERNS)} if targets else {}

    def is_interference(task: str) -> bool:
        ids = tasks[task]["pattern_ids"]
        failures = [PATTERN + it for it in ids] + [CATEGORY + categories[it] for it in ids if it in categories]
        return not is_targeted(task, failures, targets)

    failed_checks = {
        "success fell beyond chance": judgement.reading == "regressing",
        "tasks broke beyond chance": bool(broken),
        f"{after} ran fewer than half of the tasks of {before}": not is_covered(found, tasks_before),
    }
    return SideComparison.model_validate(
        {name: value for name, value in found._asdict().items() if name in SideComparison.model_fields}
        | {"agent": agent, "by": by, "before": before, "after": after, "targets": targets, "broken": broken}
        | {"reading": judgement.reading, "advice": judgement.advice, "rerun": judgement.rerun}
        | {
            "moved": _moved(tables, named),
            "fixes": len(found.fixed),
            "regressions": len(found.regressed),
            "unconfirmed": [task for task, table in tables.items() if task not in named and has_switched(table)],
            "unshared_tasks": len(tasks) - found.tasks,
            "change_kind": change["kind"] or None,
            "interference": list(filter(is_interference, found.regressed)) if targets else None,
            "residual": rows["residual"],
            "failed_check": next((why for why, has_failed in failed_checks.items() if has_failed), None),
        }
    )


def _moved(tables: dict[str, tuple[int, ...]], beyond_noise: set[str]) -> list[MovedTask]:
    moved = [
        MovedTask(
            task=task,
            before=1 - failed_before / runs_before,
            after=1 - failed_after / runs_after,
            runs_before=runs_before,
            runs_after=runs_after,
            beyond_noise=task in beyond_noise,
        )
        for task, (runs_before, failed_before, runs_after, failed_after) in tables.items()
        if failed_before * runs_after != failed_after * runs_before
    ]
    return sorted(moved, key=lambda it: it.after - it.before)


class Step(Change):
    """A revision against the one that was running before it. Its lists hold the first 20 names."""

    number: int
    revision: str
    previous: str
    change_target: str | None


class Baseline(Result):
    revision: str
    success: float | None


class KindOfChange(Result):
    change_kind: str
    revisions: int
    better: int
    worse: int
    fixes: int
    regressions: int
    improving: int


class Loop(Result):
    """An agent's newest revision, however little is known of it, and those before."""

    agent: str
    revision: str
    previous: str
    returned_to: str | None = Field(description="An earlier revision that is running instead of the newest.")
    reading: Reading
    advice: str
    revision_count: int
    baseline: Baseline | None = Field(None, description="What the first of `revisions` is compared with.")
    revisions: list[Step] = Field([], description="Oldest first.")
    kinds: list[KindOfChange] = Field([], description=f"Only on a page of up to {DETAILED_AGENTS} agents.")
    residual: list[RemainingFailure] = Field([], description="The newest revision's commonest failures; likewise.")


class ListConvergence(Listing):
    reading: Reading | None = None
    revisions: int = Field(10, ge=1, le=10_000, description="The most revisions to give for an agent.")


@question()
def list_convergence(session: Session, request: ListConvergence) -> Page[Loop]:
    """Whether each agent's revisions still gain, and what to do next. `compare_sides` names every task that moved."""
    page = paged(session, Loop, _LATEST, Filter(request).equal("reading").search("agent"), "agent")
    loops = {loop.agent: loop for loop in page.items}
    for loop in page.items:
        loop.revisions = []
    for row in session.query(_STEPS, agents=list(loops), limit=request.revisions):
        loops[row.pop("agent")].revisions.append(Step.model_validate(row))
    for loop in page.items:
        loop.baseline = Baseline(revision=loop.revisions[0].previous, success=loop.revisions[0].success_before)
        if len(loops) <= DETAILED_AGENTS:
            _add_details(session, loop)
    return page


def _add_details(session: Session, loop: Loop) -> None:
    loop.kinds = session.rows(KindOfChange, _KINDS, agent=loop.agent)
    sides = {"agent": loop.agent, "before": loop.previous, "after": loop.revision}
    loop.residual = session.rows(RemainingFailure, _RESIDUAL.replace("SIDE", "revision"), **sides)
    for step in loop.revisions:
        if step.change_target:
            request = CompareSides(before=step.previous, after=step.revision, agent=loop.agent, by="revision")
            # Retention may have removed the runs.
            with suppress(NotFound):
                step.interference = compare_sides.function(session, request).interference


class _Side(NamedTuple):
    """With where its first run is."""

    name: str
    place: int
    block: int


def _find_sides(session: Session, agent: str, request: CompareSides) -> tuple[Dimension, list[_Side]]:
    """Whether the names are revisions or strategies, and their full forms."""
    names = [request.before, request.after]
    dimensions: list[Dimension] = [request.by] if request.by else ["revision", "strategy"]
    found = {it: [_side(session, agent, it, name) for name in names] for it in dimensions}
    complete = [(it, [side for side in full if side]) for it, full in found.items() if all(full)]
    exact = [(it, full) for it, full in complete if [side.name for side in full] == names]
    if names[0] == names[1] or any(len(set(full)) == 1 for _, full in exact or complete):
        raise StropError("the two sides must differ")
    if len(exact) > 1:
        raise Ambiguous("these are both revisions and strategies: choose with --by")
    if complete:
        return (exact or complete)[0]
    missing = [name for at, name in enumerate(names) if not any(full[at] for full in found.values())]
    if not missing:
        raise StropError("a revision cannot be compared with a strategy")
    raise NotFound(f"{quoted(missing[0])} names no one {' or '.join(dimensions)} of agent {agent}")


def _side(session: Session, agent: str, by: Dimension, start: str) -> _Side | None:
    sides = [_Side(**row) for row in session.query(_NAMES.replace("SIDE", by), agent=agent, start=start)]
    is_clear = sides and (sides[0].name == start or (start and by == "revision" and len(sides) == 1))
    return sides[0] if is_clear else None
