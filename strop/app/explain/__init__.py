"""Why a decision was made."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import Field

from strop.app.core import Result, Session, question
from strop.app.decisions import GetDecision, StoredDecision, get_decision
from strop.app.explain.runs import Runs, runs_around
from strop.app.explain.settings import Setting, settings_of
from strop.app.explain.thresholds import Threshold, thresholds_of
from strop.formats import Row, in_words

# Not from `events`, which would first drop the repeats among all scores.
_EVENT = """
    SELECT type, JSONExtract(body, 'by', 'Nullable(String)') AS operator, coalesce(timestamp, logged_at) AS time
    FROM event_rows WHERE agent = {agent:String} AND place = {place:UInt64} LIMIT 1
"""
_RELATED = """
    SELECT decision_id, seq, kind, summary, place, time FROM decisions
    WHERE agent = {agent:String} AND seq != {seq:UInt64} AND kind != 'weights_refreshed' AND (
        subject = {subject:String} OR experiment = {experiment:String} OR task = {task:String}
        OR decision_id IN {cited:Array(String)}
        OR (slot = {slot:String} AND kind IN ('experiment_started', 'strategy_applied', 'strategy_rolled_back'))
        OR (kind = 'task_quarantined' AND JSONExtractString(evidence, 'pattern_id') = {subject:String})
    )
    ORDER BY decision_id NOT IN {cited:Array(String)}, abs(seq - {seq:UInt64}) LIMIT 10 BY seq < {seq:UInt64}
"""
# These have sections of their own.
_NOT_FACTS = ("policy", "checks", "arms", "guardrails", "routes", "rules_version", "events_hash")
# The fields of evidence that name an earlier decision.
_CITING = ("undoes", "returns", "withdrawal", "ends")


class Related(Result):
    decision_id: str
    seq: int
    kind: str
    summary: str
    place: int
    time: datetime


class Cause(Result):
    type: str
    operator: str | None
    time: datetime


class Detail(Result):
    label: str
    text: str
    decision_id: str | None = Field(None, description="The decision that it names, if any.")


class Explanation(Result):
    """Every text in it may be a user's."""

    decision: Row = Field(description="Its row of the `decisions` view, less the evidence.")
    rules_version: int
    events_hash: str
    event: Cause | None = Field(description="The event that it was made on, if that was not a run.")
    thresholds: list[Threshold]
    arms: list[Row] = Field(description="For a decision about an experiment, the figures of each strategy.")
    guardrails: list[Row] = Field(description="How each challenger stands against each limit.")
    routes: list[Row] = Field(description="For a routing table, each row with its evidence.")
    facts: Row = Field(description="The rest of the evidence.")
    details: list[Detail] = Field(description="Those facts in words, one a line.")
    policy: list[Setting]
    runs: Runs | None
    before: list[Related] = Field(description="The last decisions about the same thing, oldest first.")
    after: list[Related]


class ExplainDecision(GetDecision):
    runs: int = Field(5, ge=0, le=1_000, description="How many of the runs behind it to list.")


@question(reads_runs=True)
def explain_decision(session: Session, request: ExplainDecision) -> Explanation:
    """Why a decision was made: its thresholds, evidence and policy, the runs behind it, and what happened next."""
    decision = get_decision.function(session, request)
    evidence, related = decision.evidence, _related(session, decision)
    cited = {name: it for name in _CITING for it in related if it.decision_id == evidence.get(name)}
    facts = {name: value for name, value in evidence.items() if name not in _NOT_FACTS}
    details = [Detail(label=name, text=it.summary, decision_id=it.decision_id) for name, it in cited.items()]
    details += _details({name: value for name, value in facts.items() if name not in cited})
    earlier = cited.get("undoes") or cited.get("ends")
    return Explanation(
        decision=decision.model_dump(mode="json", exclude={"evidence"}),
        rules_version=evidence["rules_version"],
        events_hash=evidence["events_hash"],
        event=next(iter(session.rows(Cause, _EVENT, agent=decision.agent, place=decision.place)), None),
        thresholds=thresholds_of(decision.kind, evidence, decision.confidence),
        arms=evidence.get("arms", []),
        guardrails=evidence.get("guardrails") or [],
        routes=evidence.get("routes") or [],
        facts=facts,
        details=details,
        policy=settings_of(session, decision),
        runs=runs_around(session, decision, earlier.place if earlier else 0, request.runs),
        before=[it for it in related if it.seq < decision.seq],
        after=[it for it in related if it.seq > decision.seq],
    )


def _related(session: Session, decision: StoredDecision) -> list[Related]:
    about = {name: getattr(decision, name) or "" for name in ("agent", "subject", "experiment", "task", "slot")}
    cited = [it for name in _CITING if isinstance(it := decision.evidence.get(name), str)]
    return sorted(session.rows(Related, _RELATED, seq=decision.seq, cited=cited, **about), key=lambda it: it.seq)


def _details(facts: dict[str, Any], within: str = "") -> Iterator[Detail]:
    for name, value in facts.items():
        label = within + name.replace("_", " ")
        if isinstance(value, dict) and not within and name != "runs":
            yield from _details(value, f"{label}: ")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (Detail(label=label, text=_in_words(item)) for item in value)
        elif value not in (None, "", [], {}):
            yield Detail(label=label, text=_in_words(value))


def _in_words(value: Any) -> str:
    if not isinstance(value, dict):
        return in_words(value)
    return in_words({name.replace("_", " "): it for name, it in value.items() if it != ""})[1:-1]
