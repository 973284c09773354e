"""Why a decision was made, from the public views alone, as plain data for the terminal and the dashboard."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from strop.explanation.runs import Runs, runs_around
from strop.explanation.settings import Setting, settings_of
from strop.explanation.thresholds import Threshold, thresholds_of
from strop.formats import Row
from strop_schemas.decision_ids import the_decision

if TYPE_CHECKING:
    from strop_streams.store import Store


RELATED_SHOWN = 10

_FIND = "SELECT * FROM decisions WHERE startsWith(decision_id, {prefix:String}) ORDER BY decision_id LIMIT 5"
_EVENT = "SELECT type, operator, time FROM events WHERE agent = {agent:String} AND place = {place:UInt64}"
_RELATED = """
    SELECT decision_id, seq, kind, summary, place, time FROM decisions
    WHERE agent = {agent:String} AND seq != {seq:UInt64} AND kind != 'weights_refreshed' AND (
        subject = {subject:String} OR experiment = {experiment:String} OR task = {task:String}
        OR (slot = {slot:String} AND kind IN ('experiment_started', 'strategy_applied', 'strategy_rolled_back'))
        OR (kind = 'task_quarantined' AND JSONExtractString(evidence, 'pattern_id') = {subject:String})
    )
    ORDER BY abs(seq - {seq:UInt64}) LIMIT {shown:UInt8} BY seq < {seq:UInt64}
"""
# Shown in their own sections.
_NOT_FACTS = ("policy", "checks", "arms", "rules_version", "events_hash")


@dataclass
class Explanation:
    """`dataclasses.asdict` makes it JSON values. Every text in it may be a user's."""

    # Its row of the `decisions` view, less the evidence.
    decision: Row
    rules_version: int
    events_hash: str
    # The event that it was made on, if that was not the run in `decision["run_id"]`: type, operator, time.
    event: Row | None
    thresholds: list[Threshold]
    # For a decision about an experiment, the figures of each strategy.
    arms: list[Row]
    # The rest of the evidence.
    facts: Row
    policy: list[Setting]
    runs: Runs | None
    # Decisions about the same thing, oldest first: the last few before it, and the first few after.
    before: list[Row]
    after: list[Row]


def explain(store: "Store", id_or_prefix: str) -> Explanation:
    """Raises StropError unless exactly one decision's id starts so."""
    return explanation_of(store, the_decision(id_or_prefix, decisions_starting(store, id_or_prefix)))


def decisions_starting(store: "Store", prefix: str) -> dict[str, Row]:
    """The first few, by id."""
    return {row["decision_id"]: row for row in store.query(_FIND, prefix=prefix)}


def explanation_of(store: "Store", decision: Row) -> Explanation:
    row = dict(decision)
    evidence = msgspec.json.decode(row.pop("evidence"))
    about = {name: row[name] or "" for name in ("agent", "subject", "experiment", "task", "slot")} | {"seq": row["seq"]}
    with ThreadPoolExecutor(1, "strop-explain") as pool:
        runs = pool.submit(runs_around, store, row, evidence)
        related = sorted(store.query(_RELATED, shown=RELATED_SHOWN, **about), key=lambda it: it["seq"])
        events = store.query(_EVENT, agent=row["agent"], place=row["place"])
        policy = settings_of(store, row, evidence)
    return Explanation(
        decision=row,
        rules_version=evidence["rules_version"],
        events_hash=evidence["events_hash"],
        event=next(iter(events), None),
        thresholds=thresholds_of(row, evidence),
        arms=evidence.get("arms", []),
        facts={name: value for name, value in evidence.items() if name not in _NOT_FACTS},
        policy=policy,
        runs=runs.result(),
        before=[it for it in related if it["seq"] < row["seq"]],
        after=[it for it in related if it["seq"] > row["seq"]],
    )
