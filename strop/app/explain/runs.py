"""The runs that a decision rests on, and how the same kind of run has gone since."""

from datetime import datetime
from typing import NamedTuple

from pydantic import Field

from strop.app.core import Result, Session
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
_OF_AGENT = "FROM runs WHERE agent = {agent:String} AND "
_TOTALS = """
SELECT place > {place:UInt64} AS is_since, count() AS runs, countIf(success) AS successes, min(time) AS first,
    max(time) AS last, min(place) AS first_place, max(place) AS last_place,
    avg(duration_ms) AS duration_ms, avg(cost_usd) AS cost_usd, avg(score) AS score
"""
_ERRORS = "SELECT pattern_id, count() AS runs, argMax(leftUTF8(error, 500), place) AS example "
_LATEST = "SELECT run_id, task, strategy, success, mark, time, leftUTF8(error, 500) AS error "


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

    def sql(self, parameter: str) -> str:
        return f"place >= {self.from_place:d} AND {self.condition.format(names=f'{{{parameter}:Array(String)}}')}"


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
    is_behind, is_since = f"place <= {{place:UInt64}} AND {behind.sql('behind')}", since.sql("since")
    either = f"({is_behind} OR place > {{place:UInt64}} AND {is_since}) GROUP BY is_since"
    totals = {row.pop("is_since"): row for row in session.query(_TOTALS + _OF_AGENT + either, **named)}
    failed = f"{is_behind} AND NOT success AND pattern_id IS NOT NULL GROUP BY pattern_id ORDER BY runs DESC, 1 LIMIT 3"
    is_fall = decision.kind in ("strategy_rolled_back", "regression_detected")
    return Runs(
        behind=Totals(scope=behind.words, **totals.get(False, {})),
        latest=session.rows(CitedRun, f"{_LATEST}{_OF_AGENT}{is_behind} ORDER BY place DESC LIMIT {count:d}", **named),
        errors=session.rows(CommonError, _ERRORS + _OF_AGENT + failed, **named) if is_fall else [],
        since=Totals(scope=since.words, **totals.get(True, {})),
    )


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
        condition = "arrayExists(it -> it.tool IN {names}, failed_steps)"
        return _Scope(f"with a failed step of {evidence['tool']}", condition, (evidence["tool"],))
    if kind.startswith("pattern_"):
        return _Scope(f"with pattern {subject}", _IN_PATTERN, (subject,))
    if task := decision.task:
        return _Scope(f"of task {task}", "task IN {names}", (task,))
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
        latest = (
            f"place <= {{place:UInt64}} AND {scope.sql('names')} ORDER BY place DESC LIMIT {guard['recent_runs']:d}"
        )
        named = {"agent": decision.agent, "place": decision.place, "slot": decision.slot, "names": list(scope.names)}
        start = session.query(f"SELECT min(place) AS at FROM (SELECT place {_OF_AGENT}{latest})", **named)[0]["at"]
    return scope._replace(words=f"{scope.words}, in the stretch that raised the alarm", from_place=start)


def _of_strategies(names: list[str]) -> _Scope:
    return _Scope(f"with strategy {' or '.join(names)}", _WITH_STRATEGY, tuple(names))
