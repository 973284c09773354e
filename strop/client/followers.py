"""What a client, and the server for each agent, keep up to date from the agent's decisions."""

import logging
from typing import Protocol, TypeVar

from strop.client.assignment import Strategies
from strop.client.briefs import Briefs
from strop.client.recommendations import Recommendations
from strop_schemas.decision import Decision

logger = logging.getLogger("strop.client")

# An erasure rewrites earlier decisions, so whoever has a copy of them must read them again.
ERASED = "runs_erased"


class Follower(Protocol):
    """Made with no arguments. One thread calls `hear` while the agent's threads read, so swap values in whole."""

    def hear(self, decision: Decision) -> str | None:
        """Gets each of the agent's decisions once, by rising `seq`.

        Returns a name if the decision is needed after a restart during an outage. The last decision under each name
        is saved, and a new follower that hears only those must come to the same state.
        """


FOLLOWERS: tuple[type[Follower], ...] = (Strategies, Recommendations, Briefs)

SomeFollower = TypeVar("SomeFollower", bound=Follower)


class Followers:
    """One of each kind, for one agent."""

    def __init__(self) -> None:
        self._by_kind = {kind: kind() for kind in FOLLOWERS}
        self._seq = 0

    def __getitem__(self, kind: type[SomeFollower]) -> SomeFollower:
        return self._by_kind[kind]  # type: ignore[return-value]

    def hear(self, decision: Decision) -> list[tuple[type, str]]:
        """Returns each follower that needs the decision after a restart, with the name that it gave it."""
        needed: list[tuple[type, str]] = []
        # A worker that crashed logs some decisions again.
        if decision.seq > self._seq:
            self._seq = decision.seq
            for kind, follower in self._by_kind.items():
                try:
                    if (name := follower.hear(decision)) is not None:
                        needed.append((kind, name))
                except Exception as error:
                    logger.warning("skipped decision %r, which cannot be read: %r", decision.decision_id, error)
        return needed
