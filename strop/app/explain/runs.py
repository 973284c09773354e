"""The runs that a decision rests on, and how the same kind of run has gone since."""

from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from strop.app.core import Result, Session, together
from strop.app.totals import means, totals
from strop.formats import Row
from strop_schemas.decision import Decision
from strop_schemas.run import CI_SOURCE

# `{names}` stands for the scope's parameter.
_IN_EXPERIMENT = "(experiment IN {names} OR arrayExists(it -> ifNull(it.experiment IN {names}, false), other_slots))"
_WITH_STRATEGY = """(
    (slot = {{slot:String}} AND strategy IN {names})
    OR arrayExists(it -> it.slot = {{slot:String}} AND it.strategy IN {names}, other_slots)
)"""
_IN_PATTERN = """(pattern_id IN {names} OR pattern_id IN (
    SELECT `into` FROM report_pattern_merge WHERE agent = {{agent:String}} AND key IN {names}
))"""
_OF_AGENT = "WHERE agent = {agent:String} AND "
_BLOCKS = """
SELECT block, max(last_place) AS last, sumIf(runs, {behind}) AS count,
    max(arrayExists(cut -> first_place <= cut AND cut < last_place, {{cuts:Array(Int64)}})) AS is_cut
FROM {totals} WHERE agent = {{agent:String}} AND ({either}) GROUP BY block ORDER BY last DESC
"""
_TOTALS = f"""
SELECT t.first_place > {{place:UInt64}} AS is_since, sum(t.runs) AS runs, sum(passes) AS successes,
    min(first_time) AS first, max(last_time) AS last, {means()},
    min(t.first_place) AS first_place, max(t.last_place) AS last_place
"""
_ERRORS = "SELECT pattern_id, sum(t.runs) AS runs, max(last_place) AS at, argMax(block, last_place) AS its_block"
_RUNS = """
WITH failed_steps.tool AS failed_tools
SELECT run_id, task, strategy, success, mark, time, leftUTF8(error, 500) AS error, place FROM runs AS t
WHERE agent = {agent:String} AND
"""


class Totals(Result):
    """Outcomes are as they stand now, with any later marks."""

    scope: str = Field(description="Which runs, in words.")
    runs: int = 0
    successes: int = 0
    first: datetime | None = None
    last: datetime | None = None
    first_place: int | None = None
    last_place: int | None = None
    duration_ms: float | None = None
    cost_usd: float | None = None
    score: float | None = None


class CitedRun(Result):
    run_id: str
    task: str | None
    strategy: str | None
    success: bool
    mark: str | None
    time: datetime
    place: int
    error: str | None


class CommonError(Result):
    pattern_id: str
    runs: int
    example: str | None


class Runs(Result):
    behind: Totals
    latest: list[CitedRun] = Field(description="The last of those, newest first.")
    errors: list[CommonError] = Field(description="For a rollback or a regression, the commonest among those.")
    since: Totals


class _Scope(NamedTuple):
    words: str
    condition: str = "true"
    names: tuple[str, ...] = ()
    from_place: int = 0
    is_task: bool = False

    def up_to_place(self, first: str, last: str) -> str:
        """For rows whose places run between these columns."""
        return f"{first} >= {self.from_place:d} AND {last} <= {{place:UInt64}} AND {self.sql('behind')}"

    def sql(self, parameter: str) -> str:
        return self.condition.format(names=f"{{{parameter}:Array(String)}}")


def runs_around(session: Session, decision: Decision, undone_place: int, count: int) -> Runs | None:
    """None for a decision that rests on no run. `undone_place` is that of the decision that this one ends, or 0."""
    if decision.kind in ("policy_changed", "rules_changed"):
        return None
    behind, state = _scope(session, decision, undone_place), decision.evidence.get("slot_state")
    since = behind._replace(words=behind.words.partition(", ")[0])
    if state and not state["experiment"]:
        since = _Scope("of the agent") if state.get("routing") else _of_strategies([state["strategy"]])
    named = {"agent": decision.agent, "place": decision.place, "slot": decision.slot or ""}
    named |= {"behind": list(behind.names), "since": list(since.names)}
    is_behind, grain = behind.up_to_place("t.first_place", "t.last_place"), "task" if behind.is_task else "stretch"
    in_scope = f"{behind.sql('behind')} OR {since.sql('since')}"
    sql = _BLOCKS.format(totals=totals(grain), behind=is_behind, either=in_scope)
    blocks = session.query(sql, cuts=[decision.place, behind.from_place - 1], **named)
    split = [it["block"] for it in blocks if it["is_cut"]]
    source, scored = (f"FROM {totals(grain, split, with_scores)} {_OF_AGENT}" for with_scores in (False, True))
    either = f"({is_behind} OR t.first_place > {{place:UInt64}} AND {since.sql('since')}) GROUP BY is_since"
    is_fall = decision.kind in ("strategy_rolled_back", "regression_detected")
    found = together(
        sums=lambda: session.query(f"{_TOTALS} {scored} {either}", **named),
        latest=lambda: _latest(session, behind, blocks, count, named),
        errors=lambda: _errors(session, f"{source} {is_behind}", named) if is_fall else [],
    )
    sums = {row.pop("is_since"): row for row in found.pop("sums")}
    return Runs(
        behind=Totals(scope=behind.words, **sums.get(False, {})),
        since=Totals(scope=since.words, **sums.get(True, {})),
        **found,
    )


def _latest(session: Session, scope: _Scope, blocks: list[Row], count: int, named: Row) -> list[CitedRun]:
    """`blocks` come newest first. Only as many are read as surely hold so many runs."""
    needed, found = [], 0
    for block in blocks:
        if found < count and (block["count"] or block["is_cut"]):
            needed.append(block["block"])
            found += block["count"]
    sql = f"{_RUNS} block IN {needed} AND {scope.up_to_place('place', 'place')} ORDER BY place DESC LIMIT {count:d}"
    return session.rows(CitedRun, sql, **named) if needed else []


def _errors(session: Session, source: str, named: Row) -> list[CommonError]:
    failed = "passes = 0 AND pattern_id IS NOT NULL GROUP BY pattern_id ORDER BY runs DESC, 1 LIMIT 3"
    if not (rows := session.query(f"{_ERRORS} {source} AND {failed}", **named)):
        return []
    where = f"block IN {[it['its_block'] for it in rows]} AND place IN {[it['at'] for it in rows]}"
    examples = {it["place"]: it["error"] for it in session.query(_RUNS + where, **named)}
    return [CommonError(pattern_id=it["pattern_id"], runs=it["runs"], example=examples.get(it["at"])) for it in rows]


def _scope(session: Session, decision: Decision, undone_place: int) -> _Scope:
    kind, subject, evidence = decision.kind, decision.subject, decision.evidence
    if kind in ("strategy_rolled_back", "strategy_confirmed"):
        return _since_applied(session, decision, evidence.get("applied_place") or undone_place)
    if kind.startswith(("regression_", "improvement_")):
        start = evidence.get("since_place") or undone_place
        return _Scope("of the agent, from when the change began", from_place=start)
    if experiment := decision.experiment:
        return _Scope(f"of experiment {experiment}", _IN_EXPERIMENT, (experiment,))
    if kind.startswith("lesson_"):
        condition = "(hasAny(lessons, {names}) OR hasAny(withheld_lessons, {names}))"
        return _Scope(f"given or denied lesson {subject}", condition, (subject,))
    if kind.startswith("pattern_") and evidence.get("tool"):
        condition = "hasAny(failed_tools, {names})"
        return _Scope(f"with a failed step of {evidence['tool']}", condition, (evidence["tool"],))
    if kind.startswith("pattern_"):
        return _Scope(f"with pattern {subject}", _IN_PATTERN, (subject,))
    if task := decision.task:
        return _Scope(f"of task {task}", "task IN {names}", (task,), is_task=True)
    if kind == "convergence_changed":
        return _Scope(f"of revision {subject}", "revision IN {names}", (subject,))
    return _Scope("of the agent")


def _since_applied(session: Session, decision: Decision, applied_place: int) -> _Scope:
    """The stretch that raised the guard's alarm, or else all the strategy's runs since it was applied."""
    scope = _of_strategies(decision.evidence.get("served") or [decision.strategy or ""])
    guard = decision.evidence.get("guard")
    if decision.kind == "strategy_confirmed" or not guard:
        return scope._replace(words=f"{scope.words}, since it was applied", from_place=applied_place + 1)
    scope = scope._replace(condition=f"{scope.condition} AND ifNull(source, '') != '{CI_SOURCE}'")
    if not (start := guard.get("since_place")):
        # The first rules gave only the length of the stretch.
        latest = f"{_RUNS} {scope.up_to_place('place', 'place')} ORDER BY place DESC LIMIT {guard['recent_runs']:d}"
        named = {"agent": decision.agent, "place": decision.place, "slot": decision.slot, "behind": list(scope.names)}
        start = session.query(f"SELECT min(place) AS at FROM ({latest})", **named)[0]["at"]
    return scope._replace(words=f"{scope.words}, in the stretch that raised the alarm", from_place=start)


def _of_strategies(names: list[str]) -> _Scope:
    return _Scope(f"with strategy {' or '.join(names)}", _WITH_STRATEGY, tuple(names))
