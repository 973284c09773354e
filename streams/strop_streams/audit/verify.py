"""Folds the log again, and compares the decisions with those recorded."""

from collections.abc import Collection
from dataclasses import dataclass, field

from strop_processors import versions
from strop_processors.succession import CannotAdopt
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError
from strop_streams.audit.history import MOST_FINDINGS, Finding
from strop_streams.audit.locate import Suspect, locate
from strop_streams.audit.moments import NOW, Moment
from strop_streams.audit.replay import Audit, Replay
from strop_streams.ledger import Ledger


@dataclass
class Verification:
    events: int = 0
    decisions: int = 0
    # Of those, how many older rules made. They are checked by their running hash, not derived.
    under_older_rules: int = 0
    # Derived from events that no worker has learned yet.
    not_made_yet: int = 0
    # The first place first, and only the first for each agent: all that follows it is in doubt.
    findings: list[Finding] = field(default_factory=list)
    agents_in_doubt: int = 0


class _Comparison:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.verdict = Verification()
        self.reached: dict[str, int] = {}
        self.in_doubt: set[str] = set()
        self.suspects: list[Suspect] = []

    def compare(self, derived: Decision, is_due: bool) -> None:
        agent, seq = derived.agent, self.reached.get(derived.agent, 0) + 1
        if agent in self.in_doubt:
            return
        if derived.seq == seq and self._ledger.holds(derived):
            self.reached[agent] = seq
            self.verdict.decisions += 1
            self.verdict.under_older_rules += derived.evidence["rules_version"] != versions.RULES_VERSION
        elif not is_due and seq > self._ledger.last_seq.get(agent, 0):
            self.verdict.not_made_yet += 1
        else:
            self.doubt(agent, derived if derived.seq == seq else None)

    def doubt(self, agent: str, derived: Decision | None) -> None:
        self.in_doubt.add(agent)
        if len(self.suspects) < MOST_FINDINGS:
            self.suspects.append(Suspect(agent, self.reached.get(agent, 0) + 1, derived))


def verify(audit: Audit, until: Moment = NOW, agents: Collection[str] = ()) -> tuple[Verification, list[Suspect]]:
    """The verdict, and the agents in doubt in the order of its findings."""
    history, ledger = audit.history, audit.history.ledger
    comparison = _Comparison(ledger)
    # Then what was learned was learned under older rules, and this release has yet to decide anything.
    awaits_upgrade = bool(ledger.earlier) and versions.RULES_VERSION not in ledger.rules_versions
    try:
        with Replay(audit) as replay:
            for decisions, is_learned in replay.run(until, agents):
                for decision in decisions:
                    comparison.compare(decision, is_learned and not awaits_upgrade)
    except CannotAdopt as error:
        return Verification(findings=[*history.damage, Finding("decision", str(error))], agents_in_doubt=1), []
    if agents and until == NOW and not replay.events and ledger.last_seq.keys().isdisjoint(agents):
        raise StropError(f"no agent is named {min(agents)!r}")
    if not history.is_cut_off:
        for agent, seq in _seqs_to_reach(ledger, until, agents).items():
            if agent not in comparison.in_doubt and comparison.reached.get(agent, 0) < seq:
                comparison.doubt(agent, None)
    located = locate(audit, comparison.suspects)
    verdict = comparison.verdict
    verdict.events, verdict.agents_in_doubt = replay.events, len(comparison.in_doubt)
    verdict.findings = history.damage + [finding for _, finding in located]
    if history.miscount and not history.is_cut_off:
        verdict.findings.append(Finding("record", history.miscount))
    return verdict, [suspect for suspect, _ in located]


def _seqs_to_reach(ledger: Ledger, until: Moment, agents: Collection[str]) -> dict[str, int]:
    if until.decision:
        return {until.decision.agent: until.decision.seq}
    return {} if until.time else {agent: seq for agent, seq in ledger.last_seq.items() if not agents or agent in agents}
