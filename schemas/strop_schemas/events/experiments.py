"""Events by which an operator runs experiments and steers the gate."""

from typing import Annotated, Literal, Self

import msgspec
from pydantic import Field, JsonValue, field_validator, model_validator

from strop_schemas import limits
from strop_schemas.events.base import Event
from strop_schemas.fields import Name, RedactedText
from strop_schemas.policy.gate import MAX_SAMPLE, MAX_SETTLE_RUNS
from strop_schemas.run import DEFAULT_SLOT

# Each decision that changes a slot repeats its configs.
CONFIG_BYTES = 128 * 2**10

Configs = dict[Name, dict[str, JsonValue]]
Sample = Annotated[int, Field(ge=1, le=MAX_SAMPLE)]


class ExperimentStarted(Event):
    """Starts drawing a slot's strategy at random, to compare challengers with the baseline."""

    type: Literal["experiment_started"] = "experiment_started"
    experiment: Name
    baseline: Name
    strategies: list[Name] = Field(min_length=2, max_length=limits.STRATEGIES, description="With the baseline.")
    slot: Name = DEFAULT_SLOT
    configs: Configs = Field({}, description="A JSON object for each strategy, which the client hands to the agent.")
    allocation: Literal["fixed", "adaptive"] = "fixed"
    weights: dict[Name, Annotated[float, Field(ge=1e-4, le=1e4)]] | None = Field(
        None, description="A fixed split, in proportion. Equal unless given."
    )
    sticky: bool = Field(False, description="One draw holds for every run with the same key.")
    outcome: Literal["success", "score"] = Field("success", description="What a run is judged by.")
    min_sample: Sample | None = Field(None, description="The policy's unless given.")
    max_sample: Sample | None = Field(None, description="The policy's unless given.")
    settle_runs: int | None = Field(None, ge=0, le=MAX_SETTLE_RUNS, description="The policy's unless given.")

    @field_validator("configs")
    @classmethod
    def _check_configs(cls, configs: Configs) -> Configs:
        try:
            # As the running hash will.
            msgspec.msgpack.encode(configs)
        except OverflowError:
            raise ValueError("a whole number must fit in 64 bits") from None
        if len(msgspec.json.encode(configs)) > CONFIG_BYTES:
            raise ValueError(f"together they may take {CONFIG_BYTES:,} bytes")
        return configs

    @model_validator(mode="after")
    def _check_plan(self) -> Self:
        names = set(self.strategies)
        if len(names) < len(self.strategies):
            raise ValueError("strategies: a name is repeated")
        if self.baseline not in names:
            raise ValueError(f"baseline: {self.baseline!r} is not among the strategies")
        if unknown := self.configs.keys() - names:
            raise ValueError(f"configs: {min(unknown)!r} is not among the strategies")
        if self.weights is not None and self.weights.keys() != names:
            raise ValueError("weights: give one for each strategy, and no others")
        if self.allocation == "adaptive" and self.weights:
            raise ValueError("weights: an adaptive experiment sets its own")
        if self.allocation == "adaptive" and self.sticky:
            raise ValueError("a sticky experiment needs fixed allocation, because changing weights would move keys")
        if self.min_sample and self.max_sample and self.max_sample < self.min_sample:
            raise ValueError("max_sample is below min_sample")
        return self


class ExperimentStopped(Event):
    """Ends an experiment. The slot keeps its strategy, and an open proposal can still be approved."""

    type: Literal["experiment_stopped"] = "experiment_stopped"
    experiment: Name
    note: RedactedText | None = None


class Verdict(Event):
    """An operator's answer to a proposal."""

    experiment: Name
    strategy: Name
    note: RedactedText | None = None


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
    note: RedactedText | None = None

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if (self.decision_id is None) == (self.cycle is None):
            raise ValueError("a rollback names either a decision_id or a cycle")
        return self
