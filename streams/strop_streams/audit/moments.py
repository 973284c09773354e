"""Points in a history: a time, a decision, its start or its end."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from strop_schemas.decision import Decision
from strop_schemas.decision_ids import the_decision
from strop_schemas.errors import StropError
from strop_schemas.run import Run
from strop_streams.audit.history import History

_START = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Moment:
    """With neither field, the end of the log."""

    time: datetime | None = None
    decision: Decision | None = None

    @property
    def is_start(self) -> bool:
        """Before any event that the log still holds."""
        return self.time == _START

    def for_agent(self, agent: str) -> "Moment":
        """Agents share no order but time, so to the others a decision means its time."""
        if self.decision is None or self.decision.agent == agent:
            return self
        if self.decision.timestamp is None:
            raise StropError(f"decision {self.decision.decision_id} has no time, so it means nothing for {agent!r}")
        return Moment(self.decision.timestamp)


NOW = Moment()


def parse_moment(text: str, history: History, covers: Callable[[str], bool]) -> Moment:
    if text in ("start", "now"):
        return NOW if text == "now" else Moment(_START)
    if re.fullmatch(r"[0-9a-f]+", text):
        return Moment(decision=the_decision(text, history.decisions.with_id(text, covers)))
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise StropError(
            f"{text[:80]!r} is none of: a time such as 2026-05-01T10:00Z, a decision's id, start, now"
        ) from None
    return Moment(time if time.tzinfo else time.replace(tzinfo=UTC))


def last_offsets(history: History, time: datetime) -> dict[str, int]:
    """For each agent, the offset of its last event by that time that comes before any run stamped later.

    An event with no timestamp counts from when it was logged, which an export does not say.
    """
    last: dict[str, int] = {}
    stopped: set[str] = set()
    time_ms = time.timestamp() * 1_000
    for batch, _ in history.batches() if time != _START else ():
        for index, event in enumerate(batch.events):
            if event.agent in stopped:
                continue
            if event.timestamp is None:
                if batch.logged_at_ms and batch.logged_at_ms[index] <= time_ms:
                    last[event.agent] = batch.offsets[index]
            elif event.timestamp <= time:
                last[event.agent] = batch.offsets[index]
            elif type(event) is Run:
                stopped.add(event.agent)
    return last
