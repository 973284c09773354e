"""What a learner is: one concern's share of an agent's state."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from strop_schemas.decision import Decision
from strop_schemas.events import Event
from strop_schemas.events.corrections import RunMarked, RunScored
from strop_schemas.run import Run

if TYPE_CHECKING:
    from strop_processors.agent import Agent


class Findings(Struct, gc=False):
    """What learners make of one run. Later learners read it, and it is stored in the run's row."""

    place: int
    pattern_id: str | None = None
    cause: str | None = None


class Report(NamedTuple):
    """A row of a learner's view. It replaces the agent's earlier row of that kind and key; no body removes it."""

    kind: str
    key: str
    body: Mapping[str, Any] | None


class Learner:
    """Override only the hooks that the learner needs: the others cost nothing.

    State is a pure function of the agent's accepted events. So a learner does no I/O, reads no clock, never iterates
    over a set of strings, and bounds whatever it keeps. It is pickled for snapshots, and may hold only data and the
    classes that `snapshot.py` allows: no functions, no bound methods.
    """

    __slots__ = ("agent",)

    def __init__(self, agent: "Agent") -> None:
        self.agent = agent

    def skim(self, runs: Sequence[Run]) -> bool:
        """Called with the runs that come next, before any of them is learned. True spares `learn` all of them.

        A learner says so if they cannot make it decide, having counted whatever it needs of them here.
        """
        return False

    def learn(self, run: Run, findings: Findings) -> None:
        """Called for every accepted run, in the order of the registry. The run must not be changed."""

    def learn_success(self, run: Run, findings: Findings) -> None:
        """Called for successful runs only, before any learner's `learn`."""

    def learn_failure(self, run: Run, findings: Findings) -> None:
        """Called for failed runs only, before any learner's `learn`."""

    def check(self, event: Event) -> None:
        """Raise BadEvent if the event makes no sense in the present state. Changes nothing."""

    def handle(self, event: Event) -> None:
        """Called for every accepted event that is not a run, once all learners have checked it."""

    def correct(self, before: Run, after: Run, event: RunMarked | RunScored) -> None:
        """A run learned earlier has a new label or score. Only its content is known here, not its place."""

    def hear(self, decision: Decision) -> None:
        """Called for each decision of any learner, in order, once all learners are done with the event."""

    def adopt(self, decisions: Sequence[Decision]) -> None:
        """The rules changed: make what stands (strategies, quarantines, lessons) match these recorded decisions.

        The learner has just refolded the agent's history under the new rules, with its own decisions suppressed.
        """

    def standing(self) -> dict[str, Any]:
        """What the learner's decisions have put in force, as JSON values by topic, such as `{"strategies": ...}`."""
        return {}

    def reports(self) -> Iterable[Report]:
        """The rows that changed since the last call. It is called at any time, so it must not affect learning."""
        return ()

    def footprint(self) -> int:
        """A rough count of the bytes that the learner holds, by which agents are put out of memory."""
        return 0
