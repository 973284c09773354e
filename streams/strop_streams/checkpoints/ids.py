"""Which events a store holds only as ids in its checkpoints, since retention has removed the rest of them."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

from strop_processors.id_index import IdIndex, id_keys
from strop_processors.snapshot import load_ids
from strop_schemas.errors import StropError
from strop_schemas.events import AnyEvent
from strop_schemas.events.rejection import Rejection
from strop_schemas.run import Run
from strop_streams.checkpoints.checkpoint import STATE, checkpoints_in, states_in
from strop_streams.log import CHECKPOINT, Log
from strop_streams.spill import spill


class SealedIds:
    """Reads an agent's ids when it first appears. What is sealed later is left to the fold to drop."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._ids: dict[str, dict[str, IdIndex]] = {}

    def unknown(self, events: Sequence[AnyEvent]) -> Sequence[AnyEvent]:
        """The same sequence, unless some are known."""
        asked = defaultdict[tuple[str, str], dict[int, str]](dict)
        for index, event in enumerate(events):
            if type(event) is Run:
                asked[event.agent, "run_ids"][index] = event.run_id
            elif not isinstance(event, Run | Rejection) and event.event_id:
                asked[event.agent, "operator_ids" if event.operator_only else "reporter_ids"][index] = event.event_id
        # Checkpoints that are damaged, or being replaced, must not stop an append.
        with suppress(StropError):
            self._load({agent for agent, _ in asked} - self._ids.keys())
        is_new = [True] * len(events)
        for (agent, kind), ids in asked.items():
            if self._ids.get(agent) and (known := self._ids[agent][kind].find(keys := id_keys(ids.values()))):
                for index, key in zip(ids, keys.tolist(), strict=True):
                    is_new[index] = key not in known
        return events if all(is_new) else list(compress(events, is_new))

    def _load(self, agents: set[str]) -> None:
        if not agents:
            return
        checkpoints = {
            name: it for name, it in checkpoints_in(self._log.read_sealed(CHECKPOINT)).items() if name in agents
        }
        if checkpoints:
            # Most appends are of one agent.
            only = next(iter(checkpoints)) if len(checkpoints) == 1 else None
            parts = self._log.read_sealed(STATE, self._log.partition_of(only) if only else None, only)
            self._ids |= {agent: load_ids(state, spill) for agent, state in states_in(parts, checkpoints)}
        self._ids |= {agent: {} for agent in agents - self._ids.keys()}
