"""What a learner is: one concern's share of an agent's state."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar, get_args

from msgspec import Struct

from strop_processors.late_scores import Correction
from strop_processors.runs import Runs
from strop_schemas.decision import Decision
from strop_schemas.events import Event

if TYPE_CHECKING:
    from strop_processors.agent import Agent

State = TypeVar("State", bound=Struct)
Needed = TypeVar("Needed", bound="Learner[Any]")
# Takes a learner's state, as plain dicts and lists, from one version to the next.
Upcast = Callable[[dict[str, Any]], dict[str, Any]]


class Findings(Struct, gc=False):
    """What the fold made of an accepted event. A run's findings are stored in its row."""

    place: int
    pattern_id: str | None = None
    cause: str | None = None


class Report(NamedTuple):
    """A row of a learner's view. It replaces the agent's earlier row of that kind and key; no body removes it."""

    kind: str
    key: str
    body: Struct | Mapping[str, Any] | None


class Learner(Generic[State]):
    """Subclass `Learner[YourState]`, and override the hooks that you need.

    `state` is all that is saved: a Struct whose fields all have defaults, and that holds no object twice (`state.py`
    lists the types). It is a pure function of the agent's accepted events. So a learner does no I/O, reads no clock,
    never iterates over a set of strings, and bounds what it keeps. Other attributes are indexes, caches and the rows
    that wait to be reported, and `__init__` makes them. Text from runs is kept as `str`, where an erasure finds it.

    Each learner takes a whole batch before the next one starts on it. So information flows one way, down the registry:
    as findings, as decisions, and through `read`.
    """

    # Its state is saved under this name. If a snapshot has none, the learner starts empty.
    name: ClassVar[str]
    # The learners whose findings, decisions or state it uses. They must come before it in the registry.
    needs: ClassVar[tuple[type["Learner[Any]"], ...]] = ()
    # The kinds of decision for `hear`. Each one cuts this learner's batch in two.
    hears: ClassVar[Collection[str]] = ()
    # The state's version is how many there are. A new field with a default needs none, nor does a dropped field.
    upcasts: ClassVar[tuple[Upcast, ...]] = ()
    # For each rules version after 2 that changed what it learns or decides: the fields of its state that come out the
    # same under both rules. The upgrade keeps those, resets the others and calls `adopt`. A new learner lists none.
    restarts: ClassVar[Mapping[int, Collection[str]]] = {}
    state_type: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        for base in vars(cls).get("__orig_bases__", ()):
            (cls.state_type,) = get_args(base)

    def __init__(self, agent: "Agent", state: State) -> None:
        self.agent, self.state = agent, state

    def read(self, kind: type[Needed]) -> Needed:
        """A learner in `needs`, to look at and never to change. Not in `learn` or `hear`: it may be further on."""
        if kind not in self.needs or self.agent.is_learning:
            raise RuntimeError(f"{self.name} may read {kind.name} only if it `needs` it, and not in `learn` or `hear`")
        return self.agent.learner(kind)

    def learn(self, runs: Runs) -> None:
        """Take the next runs and scores. `self.agent.decide` decides at the one that `runs` gave last."""

    def hear(self, decision: Decision) -> None:
        """A learner in `needs`, or the agent, decided this at the run or event that this learner has just taken."""

    def check(self, event: Event) -> None:
        """Raise BadEvent if an operator's event makes no sense in the present state. Changes nothing."""

    def handle(self, event: Event | Correction) -> None:
        """Take any other accepted event. A mark comes as a Correction, unless its run is unknown."""

    def reports(self) -> Iterable[Report]:
        """The rows that changed since the last call. It is called between any two batches, and must not learn."""
        return ()

    def standing(self) -> dict[str, Any]:
        """What the learner's decisions have put in force, as JSON values by topic, such as `{"strategies": ...}`."""
        return {}

    def adopt(self, decisions: Sequence[Decision]) -> None:
        """Make what stands match these decisions, which older rules made.

        The state is empty, partly kept, or the result of folding the history again with its decisions suppressed.
        """
