"""The runs that a decision rests on, and how the same kind of run has gone since."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from strop_streams.store import Store

Fields = Mapping[str, Any]

LATEST_RUNS = 5

_IN_EXPERIMENT = "(experiment = {name:String} OR arrayExists(it -> it.experiment = {name:String}, other_slots))"
_WITH_STRATEGY = """(
    (slot = {slot:String} AND strategy = {name:String})
    OR arrayExists(it -> it.slot = {slot:String} AND it.strategy = {name:String}, other_slots)
)"""
_IN_PATTERN = """(pattern_id = {name:String} OR pattern_id IN (
    SELECT JSONExtractString(body, 'into') FROM reports
    WHERE kind = 'pattern_merge' AND agent = {agent:String} AND key = {name:String}
))"""
_TOTALS = """
SELECT place > {{place:UInt64}} AS is_since, count() AS runs, countIf(success) AS successes,
    min(time) AS first, max(time) AS last
FROM runs WHERE agent = {{agent:String}} AND ({where}) GROUP BY is_since
"""
_LATEST = """
SELECT run_id, task, strategy, success, mark, time FROM runs WHERE agent = {{agent:String}} AND {where}
ORDER BY place DESC LIMIT {{latest:UInt8}}
"""


@dataclass
class Totals:
    """Outcomes are as they stand now, with any later marks."""

    # Which runs, in words.
    scope: str
    runs: int = 0
    successes: int = 0
    first: str | None = None
    last: str | None = None


@dataclass
class Runs:
    behind: Totals
    # The last few of those, newest first.
    latest: list[dict[str, Any]]
    since: Totals


class _Scope(NamedTuple):
    words: str
    condition: str
    name: str = ""


def runs_around(store: "Store", decision: Fields, evidence: Fields) -> Runs | None:
    """None for a decision that rests on no run."""
    if decision["kind"] in ("policy_changed", "rules_changed"):
        return None
    behind = _scope(decision, evidence)
    state = evidence.get("slot_state")
    since = _of_strategy(state["strategy"]) if state and not state["experiment"] else behind
    named = {"agent": decision["agent"], "place": decision["place"], "slot": decision["slot"] or ""}
    named |= {"name": behind.name, "later_name": since.name}
    is_behind = f"place <= {{place:UInt64}} AND {behind.condition}"
    is_since = f"place > {{place:UInt64}} AND {since.condition.replace('{name:', '{later_name:')}"
    rows = store.query(_TOTALS.format(where=f"{is_behind} OR {is_since}"), **named)
    totals = {row.pop("is_since"): row for row in rows}
    return Runs(
        Totals(behind.words, **totals.get(False, {})),
        store.query(_LATEST.format(where=is_behind), latest=LATEST_RUNS, **named),
        Totals(since.words, **totals.get(True, {})),
    )


def _scope(decision: Fields, evidence: Fields) -> _Scope:
    kind, subject = decision["kind"], decision["subject"]
    if "guard" in evidence and decision["strategy"]:
        return _of_strategy(decision["strategy"])
    if experiment := decision["experiment"]:
        return _Scope(f"of experiment {experiment}", _IN_EXPERIMENT, experiment)
    if kind.startswith("lesson_"):
        condition = "(has(lessons, {name:String}) OR has(withheld_lessons, {name:String}))"
        return _Scope(f"given or denied lesson {subject}", condition, subject)
    if kind.startswith("pattern_"):
        return _Scope(f"with pattern {subject}", _IN_PATTERN, subject)
    if task := decision["task"]:
        return _Scope(f"of task {task}", "task = {name:String}", task)
    if kind == "convergence_changed":
        return _Scope(f"of revision {subject}", "revision = {name:String}", subject)
    return _Scope("of the agent", "1")


def _of_strategy(strategy: str) -> _Scope:
    return _Scope(f"with strategy {strategy}", _WITH_STRATEGY, strategy)
