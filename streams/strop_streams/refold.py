"""A fold from the start of a log that already has decisions: a rebuild, a lost snapshot, or new rules."""

import logging
import sys
from collections.abc import Iterable

from strop_processors import versions
from strop_schemas.decision import Decision
from strop_streams.checkpoints.checkpoint import checkpoints_in
from strop_streams.log import CHECKPOINT, Log
from strop_streams.recorded import RecordedDecisions, newer_rules

logger = logging.getLogger(__name__)


class Refold:
    """Recorded decisions are facts: they go to the tables as they stand, and are never sent again."""

    def __init__(self, log: Log, partition: int) -> None:
        self._recorded = RecordedDecisions()
        self._has_warned = False
        past_the_others = {number: sys.maxsize for number in log.ends() if number != partition}
        for decisions, _ in log.read_decisions(past_the_others):
            self._recorded.add(decisions)
        if (newest := max(self._recorded.rules_versions, default=0)) > versions.RULES_VERSION:
            raise newer_rules(newest)
        self.of_older_rules = self._recorded.of_older_rules()
        sealed = {agent: it.seq for agent, it in checkpoints_in(log.read_sealed(CHECKPOINT, partition)).items()}
        # Those whose recorded decisions the fold has yet to pass.
        self.agents = {agent for agent, seq in self._recorded.last_seq.items() if seq > sealed.get(agent, 0)}

    def sort(self, derived: Iterable[Decision], behind: set[str]) -> tuple[list[Decision], list[Decision]]:
        """The decisions for the tables, and those of them to send. Agents that catch up are taken from `behind`."""
        rows, unsent = [], []
        for decision in derived:
            if decision.seq >= self._recorded.last_seq.get(decision.agent, 0):
                behind.discard(decision.agent)
            if self._recorded.holds(decision):
                rows.append(decision)
            elif recorded := self._recorded.get(decision.agent, decision.seq):
                rows.append(recorded)
                self._warn(decision)
            else:
                rows.append(decision)
                unsent.append(decision)
        return rows, unsent

    def _warn(self, decision: Decision) -> None:
        if not self._has_warned:
            logger.warning(
                "decision %d of agent %r does not follow from the log, and is kept as recorded: "
                "run `strop replay --verify`",
                decision.seq,
                decision.agent,
            )
        self._has_warned = True
