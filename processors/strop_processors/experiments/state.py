"""All that the learner saves."""

from typing import Any

from msgspec import UNSET, Struct, field
from msgspec.structs import replace

from strop_processors.experiments.experiment import Experiment
from strop_processors.experiments.guard import Guard
from strop_processors.experiments.history import History
from strop_processors.experiments.plan import Plan
from strop_processors.experiments.search import Search
from strop_schemas.rows.experiments import ArmFigures, Grounds, ProposalStatus, RollbackCause
from strop_schemas.strategies import SLOT_STATE, SlotState, Strategy

MAX_SLOTS = 32


class Candidate(Struct, frozen=True):
    """A strategy that an experiment recommends."""

    plan: Plan
    name: str
    serves: Strategy
    grounds: Grounds

    @property
    def served(self) -> list[str]:
        """The strategies that its runs log."""
        return [self.name] if self.name in self.serves.configs else list(self.serves.configs)

    @property
    def subject(self) -> str:
        return f"{self.plan.name}/{self.name}"


class Proposal(Struct):
    """A strategy that is applied at once has one too."""

    proposal_id: str
    candidate: Candidate
    status: ProposalStatus = "open"
    # Of the decision that set the status.
    summary: str = ""
    decision_id: str = ""
    rollback_cause: RollbackCause | None = None
    # When it was last proposed or applied.
    figures: ArmFigures | None = None


class Application(Struct):
    decision_id: str
    place: int
    candidate: Candidate
    previous: Strategy
    cycle: int
    automatic: bool
    by: str | None
    # From its evidence: the size of its sample, the checks that it failed, and each amount over the baseline's.
    sample: int
    failed_checks: list[str]
    ratios: dict[str, float]
    # Dollars a run, if that is what it was for; and the runs since.
    saving: float | None
    runs: int = 0
    watched: bool = True


class Slot(Struct):
    name: str
    serving: Strategy
    # The name of its live experiment. While a table is being learned, that is the table's trial.
    experiment: str | None = None
    search: Search | None = None
    # Those that have not been undone, oldest first.
    applications: list[Application] = []
    guard: Guard | None = None

    @property
    def live_name(self) -> str | None:
        """Of the experiment that an operator started here, or that Strop did."""
        return self.search.plan.name if self.search else self.experiment


class ExperimentsState(Struct):
    history: History = field(default_factory=History)
    slots: dict[str, Slot] = {}
    # The live ones, and the last few that ended.
    experiments: dict[str, Experiment] = {}
    used_names: dict[str, None] = {}
    # By experiment and strategy, oldest first.
    proposals: dict[tuple[str, str], Proposal] = {}
    cycle: int = 1
    automatic_applications: int = 0
    pattern_merges: dict[str, str] = {}

    def live(self, slot: Slot) -> Experiment | None:
        return self.experiments[slot.experiment] if slot.experiment else None

    def served(self, slot: Slot) -> SlotState:
        experiment, serving = self.live(slot), slot.serving
        drawn = slot.search.served() if slot.search else None
        if experiment and not experiment.is_waiting and experiment.challengers:
            drawn = experiment.served()
        if drawn and slot.search:
            drawn = replace(drawn, per=slot.search.plan.per)
        return SlotState(slot.name, serving.name, serving.config, drawn, serving.routing or UNSET)

    def slot_evidence(self, slot: str) -> dict[str, Any]:
        return {SLOT_STATE: self.served(self.slots[slot])}
