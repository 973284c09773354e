"""What a client keeps up to date from its agent's decisions."""

from typing import Protocol

from strop.assignment import Strategies
from strop.brief import Briefs
from strop.recommendation import Recommendations
from strop_schemas.decision import Decision


class Follower(Protocol):
    """Made with no arguments. One thread calls `hear` while the agent's threads read, so swap values in whole."""

    def hear(self, decision: Decision) -> str | None:
        """Gets each of the agent's decisions once, by rising `seq`.

        Returns a name if the decision is needed after a restart during an outage. The last decision under each name
        is saved, and a new follower that hears only those must come to the same state.
        """


FOLLOWERS: tuple[type[Follower], ...] = (
    Strategies,
    Recommendations,
    Briefs,
    # A new follower needs only its line here.
)
