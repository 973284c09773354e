"""What the server keeps up to date from each agent's decisions, for the routes that answer from them."""

from collections.abc import Callable
from typing import Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

from strop.server.decision_feed import DecisionFeed
from strop_schemas.decision import Decision


class Follower(Protocol):
    def hear(self, decision: Decision) -> object: ...


SomeFollower = TypeVar("SomeFollower", bound=Follower)


class Following(Generic[SomeFollower]):
    """Only decisions whose JSON holds `telltale` are parsed and heard."""

    def __init__(self, make: Callable[[], SomeFollower], telltale: str) -> None:
        self._make, self._telltale = make, telltale
        # For each agent that has decisions and was asked about: how far they have been read, and its follower.
        self._known: WeakKeyDictionary[DecisionFeed, dict[str, tuple[str, SomeFollower]]] = WeakKeyDictionary()

    async def up_to_date(self, feed: DecisionFeed, agent: str) -> SomeFollower:
        known = self._known.setdefault(feed, {})
        cursor, follower = known.get(agent) or ("", self._make())
        while (page := await feed.page(agent, cursor, wait=0)).decisions:
            for text in page.decisions:
                if self._telltale in text:
                    follower.hear(Decision.model_validate_json(text))
            cursor = page.cursor
            known[agent] = cursor, follower
        return follower
