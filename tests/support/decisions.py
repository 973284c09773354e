"""Decisions made up for tests of what reads them."""

import msgspec

from strop_schemas.decision import Decision
from strop_schemas.strategies import SLOT_STATE, LiveExperiment, SlotState


def decision(seq, agent="a", kind="strategy_applied", evidence=None):
    identity = {"decision_id": f"{agent}-{seq}", "agent": agent, "seq": seq, "place": seq}
    return Decision(**identity, kind=kind, subject="s", summary="Made up.", evidence=evidence or {})


def serving(seq, strategy, config=None, slot="default", agent="a", experiment=None):
    state = SlotState(slot, strategy, config or {}, experiment)
    return decision(seq, agent, evidence={SLOT_STATE: msgspec.to_builtins(state)})


def drawing(seq, weights, name="e", sticky=False, **where):
    """A live experiment. Each strategy's config names it as the model."""
    baseline, configs = next(iter(weights)), {strategy: {"model": strategy} for strategy in weights}
    return serving(seq, baseline, experiment=LiveExperiment(name, baseline, weights, configs, sticky), **where)
