"""Events by which an operator runs experiments and steers the gate."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from strop_schemas import limits, routing
from strop_schemas.events.base import Event
from strop_schemas.fields import Name, Text
from strop_schemas.guardrails import MOST_LIMITS, Limit
from strop_schemas.policy.gate import MAX_SAMPLE, MAX_SETTLE_RUNS
from strop_schemas.run import DEFAULT_SLOT

# Each decision that changes a slot repeats its configs and tables.
CONFIG_BYTES = 128 * 2**10
MOST_ROUTES = 256


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Range(_Part):
    """The numbers from `least` up to, but not including, `below`."""

    least: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.least is not None and self.below is not None and self.least >= self.below:
            raise ValueError("no number is in this range")
        return self


def _listed(allowed: object) -> object:
    return allowed if isinstance(allowed, list | dict | Range) else [allowed]


Allowed = Annotated[Annotated[list[Text], Field(min_length=1)] | Range, BeforeValidator(_listed)]
Condition = Annotated[dict[Name, Allowed], Field(max_length=limits.CONTEXT_KEYS)]


class Route(_Part):
    when: Condition = Field(min_length=1, description="For each context key: a value, a list of them, or a range.")
    strategy: Name


class Table(_Part):
    """The first route that matches decides."""

    routes: list[Route] = Field(min_length=1, max_length=MOST_ROUTES)
    otherwise: Name | None = Field(None, description="The baseline unless given.")


def _fitting(values: dict[str, Any]) -> dict[str, Any]:
    plain = {name: it.model_dump() if isinstance(it, BaseModel) else it for name, it in values.items()}
    try:
        # As the running hash will.
        msgspec.msgpack.encode(plain)
    except OverflowError:
        raise ValueError("a whole number must fit in 64 bits") from None
    if len(msgspec.json.encode(plain)) > CONFIG_BYTES:
        raise ValueError(f"together they may take {CONFIG_BYTES:,} bytes")
    return values


def _rising(shares: list[float]) -> list[float]:
    if any(earlier >= later for earlier, later in pairwise(shares)):
        raise ValueError("each share must be above the one before")
    return shares


Sample = Annotated[int, Field(ge=1, le=MAX_SAMPLE)]
Weights = dict[Name, Annotated[float, Field(ge=1e-4, le=1e4)]]
Ramp = Annotated[list[Annotated[float, Field(ge=0.001, le=0.99)]], Field(max_length=16), AfterValidator(_rising)]
_RAMP = "The challengers' share of runs at each stage, such as 0.05, 0.25, 0.5."


class Design(_Part):
    """What an experiment compares, and how."""

    strategies: list[Name] = Field(min_length=2, max_length=limits.STRATEGIES, description="With the baseline.")
    slot: Name = DEFAULT_SLOT
    configs: Annotated[dict[Name, dict[str, JsonValue]], AfterValidator(_fitting)] = Field(
        {}, description="A JSON object for each strategy, which the client hands to the agent."
    )
    goal: Literal["score", "cost", "speed"] = Field(
        "score", description="With `cost` or `speed`, a challenger wins by being as good, and cheaper or quicker."
    )
    allocation: Literal["fixed", "adaptive"] = "fixed"
    weights: Weights | None = Field(None, description="A fixed split, in proportion. Equal unless given.")
    ramp: Ramp = Field([], description=_RAMP)
    sticky: bool = Field(False, description="One draw holds for every run with the same key.")
    outcome: Literal["success", "score"] = Field("success", description="What a run is judged by.")
    score_name: Name | None = Field(None, description="Judge runs by this one of their `scores`.")
    limits: list[Limit] = Field([], max_length=MOST_LIMITS, description="A challenger that breaks one is dropped.")
    where: Annotated[Condition, AfterValidator(_fitting)] = Field(
        {}, description="Only runs with this context take part, and only they get a winner."
    )
    per: list[Name] = Field(
        [], max_length=routing.MOST_KEYS, description="Learn a strategy for each value of these context keys."
    )
    tables: Annotated[dict[Name, Table], AfterValidator(_fitting)] = Field(
        {}, description="The challengers that are routing tables."
    )
    min_sample: Sample | None = Field(None, description="The policy's unless given.")
    max_sample: Sample | None = Field(None, description="The policy's unless given.")
    settle_runs: int | None = Field(None, ge=0, le=MAX_SETTLE_RUNS, description="The policy's unless given.")


class ExperimentStarted(Design, Event):
    """Starts drawing a slot's strategy at random, to compare challengers with the baseline."""

    type: Literal["experiment_started"] = "experiment_started"
    experiment: Name
    baseline: Name

    @model_validator(mode="after")
    def _check_strategies(self) -> Self:
        names = set(self.strategies)
        if len(names) < len(self.strategies):
            raise ValueError("strategies: a name is repeated")
        if self.baseline not in names:
            raise ValueError(f"baseline: {self.baseline!r} is not among the strategies")
        if unknown := self.tables.keys() - (names - {self.baseline}):
            raise ValueError(f"tables: {min(unknown)!r} is not among the challengers")
        routed = {it.strategy for table in self.tables.values() for it in table.routes}
        routed |= {table.otherwise for table in self.tables.values() if table.otherwise}
        if nested := routed & self.tables.keys():
            raise ValueError(f"tables: a route cannot lead to the table {min(nested)!r}")
        if unknown := self.configs.keys() - (names | routed):
            raise ValueError(f"configs: {min(unknown)!r} is not among the strategies")
        if own := self.configs.keys() & self.tables.keys():
            raise ValueError(f"configs: {min(own)!r} is a table: give configs to the strategies that it names")
        keys = {key for table in self.tables.values() for it in table.routes for key in it.when} | set(self.per)
        if both := keys & self.where.keys():
            raise ValueError(f"where: the routes use the key {min(both)!r} too")
        return self

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        is_adaptive = self.allocation == "adaptive"
        if self.weights is not None and self.weights.keys() != set(self.strategies):
            raise ValueError("weights: give one for each strategy, and no others")
        if is_adaptive and (self.weights or self.ramp):
            raise ValueError("an adaptive experiment sets its own weights, and has no ramp")
        if is_adaptive and self.sticky:
            raise ValueError("a sticky experiment needs fixed allocation, because changing weights would move keys")
        if self.weights and self.ramp:
            raise ValueError("give either weights or a ramp")
        if self.min_sample and self.max_sample and self.max_sample < self.min_sample:
            raise ValueError("max_sample is below min_sample")
        if self.per:
            if is_adaptive or self.weights or self.ramp or self.sticky or self.tables:
                raise ValueError("per: it sets its own weights and tables, and cannot be adaptive, ramped or sticky")
            if len(set(self.per)) < len(self.per):
                raise ValueError("per: a key is repeated")
            if len(self.strategies) > routing.MOST_STRATEGIES:
                raise ValueError(f"per: a table can be learned from {routing.MOST_STRATEGIES} strategies at most")
        return self


class ExperimentSet(Event):
    """Changes the shares of a live experiment. They replace its ramp or adaptive allocation."""

    type: Literal["experiment_set"] = "experiment_set"
    experiment: Name
    weights: Weights | None = Field(None, description="For each strategy still in play, in proportion.")
    ramp: Ramp = Field([], description=_RAMP)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.weights) == bool(self.ramp):
            raise ValueError("give either weights or a ramp")
        return self


class ExperimentStopped(Event):
    """Ends an experiment. The slot keeps its strategy, and an open proposal can still be approved."""

    type: Literal["experiment_stopped"] = "experiment_stopped"
    experiment: Name


class Verdict(Event):
    """An operator's answer to a proposal."""

    experiment: Name
    strategy: Name


class ProposalApproved(Verdict):
    """Applies a strategy that was proposed, or that was rolled back."""

    type: Literal["proposal_approved"] = "proposal_approved"


class ProposalRejected(Verdict):
    """Closes a proposal and takes its strategy out of the experiment."""

    type: Literal["proposal_rejected"] = "proposal_rejected"


class RollbackRequested(Event):
    """Undoes one application, or all of a cycle's."""

    type: Literal["rollback_requested"] = "rollback_requested"
    decision_id: Name | None = Field(None, description="Of a `strategy_applied` decision.")
    cycle: Sample | None = Field(None, description="Cycle N lies between the agent's ticks N - 1 and N.")

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.decision_id is None) == (self.cycle is None):
            raise ValueError("a rollback names either a decision_id or a cycle")
        return self
