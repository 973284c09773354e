"""Folds the log again, and compares the decisions with those recorded."""

from collections.abc import Iterator
from typing import Any

from strop_processors import versions
from strop_processors.adoption import CannotAdopt, seal
from strop_schemas.audit import Finding, Verification
from strop_schemas.decision import Decision
from strop_streams.audit.history import MOST_FINDINGS
from strop_streams.audit.moments import NOW, Moment
from strop_streams.audit.replay import Audit, Replay
from strop_streams.checkpoints.checkpoint import Checkpoint, DamagedCheckpoint, require_whole
from strop_streams.recorded import RecordedDecisions, agrees

_EVENTS_HASH = "events_hash"


class Comparison:
    """Follows each agent's derived and recorded decisions up to the first place at which they part."""

    def __init__(self, recorded: RecordedDecisions, checkpoints: dict[str, Checkpoint]) -> None:
        self._recorded = recorded
        self.verdict = Verification()
        self.reached = {agent: checkpoint.seq for agent, checkpoint in checkpoints.items()}
        self.doubts: dict[str, Finding] = {}
        for agent, checkpoint in checkpoints.items():
            self.verdict.sealed += checkpoint.seq
            if seq := checkpoint.doubted_seq:
                text = f"decision {seq} of agent {agent!r} did not follow from its events when they were sealed"
                self.doubts[agent] = Finding("decision", text, agent, seq)
            elif checkpoint.seq and seal(list(recorded.of(agent, 1, checkpoint.seq))) != checkpoint.decisions_hash:
                text = f"one of decisions 1 to {checkpoint.seq} of agent {agent!r} was changed or removed"
                self.doubts[agent] = Finding("decision", f"{text}: its checkpoint's seal does not hold", agent, 1)
        self.verdict.decisions = self.verdict.sealed

    def compare(self, derived: Decision, is_due: bool) -> None:
        agent, seq = derived.agent, self.reached.get(derived.agent, 0) + 1
        if agent in self.doubts:
            return
        if derived.seq == seq and self._recorded.holds(derived):
            self.reached[agent] = seq
            self.verdict.decisions += 1
            self.verdict.under_older_rules += derived.evidence["rules_version"] != versions.RULES_VERSION
        elif not is_due and seq > self._recorded.last_seq.get(agent, 0):
            self.verdict.not_made_yet += 1
        else:
            self.doubt(agent, derived if derived.seq == seq else None)

    def doubt(self, agent: str, derived: Decision | None) -> None:
        seq = self.reached.get(agent, 0) + 1
        self.doubts[agent] = _finding(agent, seq, self._recorded, derived)


def verify(audit: Audit, until: Moment = NOW) -> tuple[Verification, dict[str, int]]:
    """The verdict, and how many events of each agent the store should have in its tables."""
    history, recorded = audit.history, audit.history.decisions
    # Then what was learned was learned under older rules, and this release has yet to decide anything.
    awaits_upgrade = bool(recorded.rules_versions) and max(recorded.rules_versions) < versions.RULES_VERSION
    with Replay(audit) as replay:
        comparison = Comparison(recorded, replay.checkpoints)
        try:
            if not history.is_cut_off:
                require_whole((part for part in history.sealed() if audit.covers(part.agent)), replay.checkpoints)
        except DamagedCheckpoint as damage:
            history.note(damage)
        try:
            for decisions, is_learned in replay.run(until):
                for decision in decisions:
                    comparison.compare(decision, is_learned and not awaits_upgrade)
        except CannotAdopt as error:
            history.is_cut_off = True
            history.note(Finding("decision", str(error)))
    for agent, seq in {} if history.is_cut_off else _seqs_to_reach(recorded, until).items():
        if audit.covers(agent) and agent not in comparison.doubts and comparison.reached.get(agent, 0) < seq:
            comparison.doubt(agent, None)
    verdict = comparison.verdict
    verdict.events, verdict.agents_in_doubt = replay.events, len(comparison.doubts)
    damage_found = [it for it in history.damage if it.agent is None or audit.covers(it.agent)]
    verdict.findings = damage_found + list(comparison.doubts.values())[:MOST_FINDINGS]
    if history.miscount and not history.is_cut_off:
        verdict.findings.append(Finding("record", history.miscount))
    verdict.verified = not verdict.findings
    return verdict, replay.learned_places


def _seqs_to_reach(recorded: RecordedDecisions, until: Moment) -> dict[str, int]:
    if until.decision:
        return {until.decision.agent: until.decision.seq}
    return {} if until.time else recorded.last_seq


def _finding(agent: str, seq: int, decisions: RecordedDecisions, derived: Decision | None) -> Finding:
    """The decision before held, so its hash clears the events up to it."""
    before, recorded = decisions.get(agent, seq - 1), decisions.get(agent, seq)
    name, known = f"decision {seq} of agent {agent!r}", recorded or derived
    first = before.place + 1 if before else 1
    last = max([first, *(it.place for it in (recorded, derived) if it)])
    events = f"its event {first:,}" if first == last else f"its events {first:,} to {last:,}"
    events += f" (after run {_brief(before.run_id)})" if before and before.run_id else ""
    finding = Finding(
        "decision", "", agent, seq, known.decision_id if known else None, f"event {first}", f"event {last}"
    )
    if recorded is None:
        leads_to = f": the log leads to {derived.kind} {derived.decision_id}" if derived else ""
        is_last = seq > decisions.last_seq.get(agent, 0)
        finding.text = f"{name} is missing{leads_to}" + (f", unless one of {events} was changed" if is_last else "")
    elif type(rules := recorded.evidence.get("rules_version")) is int and rules > versions.RULES_VERSION:
        finding.text = f"{name} claims rules version {rules}, and this Strop knows {versions.RULES_VERSION}: upgrade"
    elif derived is None:
        finding.text = (
            f"{name} is forged, or events are missing: the log does not lead to {recorded.kind} {recorded.decision_id}"
        )
    elif recorded.evidence.get(_EVENTS_HASH) != derived.evidence[_EVENTS_HASH]:
        finding.about = "event"
        finding.text = (
            f"{name} ({recorded.decision_id}) has another events_hash than the log gives: at {events} an event was "
            "changed, removed, added or moved, or else the decision was"
        )
    elif [path for path, _, _ in _differences(vars(recorded), vars(derived))] == ["evidence.earlier_hash"]:
        finding.text = f"{name} seals the decisions of older rules, and one of those was changed since"
    else:
        changed = list(_differences(vars(recorded), vars(derived)))[:3]
        fields = (f"{path} is {_brief(one)}, and the log gives {_brief(other)}" for path, one, other in changed)
        finding.text = f"{name} ({recorded.decision_id}) was changed or forged: {'; '.join(fields)}"
    return finding


def _differences(recorded: Any, derived: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The fields that differ, by dotted name."""
    if isinstance(recorded, dict) and isinstance(derived, dict):
        for key in recorded | derived:
            if (key in recorded) != (key in derived) or not agrees(recorded[key], derived[key]):
                yield from _differences(recorded.get(key), derived.get(key), f"{path}.{key}" if path else key)
    else:
        yield path, recorded, derived


def _brief(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 60 else text[:59] + "…"
