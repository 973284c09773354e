"""The agents of one partition, moved between memory and snapshots as they are needed."""

from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

from strop_processors import versions
from strop_processors.accepted import Outcomes
from strop_processors.adoption import Adoption
from strop_processors.agent import Agent
from strop_processors.fold import Fleet
from strop_processors.snapshot import UnreadableState, dump_changes, load_agent
from strop_schemas.decision import Decision
from strop_schemas.event_table import Selection
from strop_streams.log import Batch
from strop_streams.shares import CROWD, Shares
from strop_streams.snapshots import BadSnapshot, Manifest, SnapshotStore
from strop_streams.spill import levels_in_memory, move_to_disk, spill
from strop_streams.writes import Write

# Of the room, once agents have had to leave it.
FILLED_SHARE = 0.8
_BYTES_AN_INSERT = 32 * 2**20
_BLOCKS_A_QUERY = 32
_SPILLED_SHARE = 0.05

Earlier = Mapping[str, Sequence[Decision]]


class Partition:
    """Resumes from the newest snapshot. If a call raises StropError, nothing was folded and it may be repeated."""

    def __init__(self, number: int, snapshots: SnapshotStore, fleet: Fleet | None = None) -> None:
        self.number = number
        self._snapshots = snapshots
        manifest = snapshots.manifest(number)
        self.offset = self.saved_offset = manifest.offset
        self.reader_state = manifest.reader_state
        self.behind = manifest.behind
        self.rules_version = manifest.rules_version
        self._saved_at = manifest.agents
        self._fleet = Fleet() if fleet is None else fleet
        # Agents whose state is past the partition's offset, with the offset from which they fold again.
        self._ahead: dict[str, int] = {}
        # Estimated bytes of the agents in memory, the longest idle first.
        self._footprints: dict[str, int] = {}
        self.footprint = 0
        self._unreported: set[str] = set()
        # Each with the offset that its state has reached.
        self._unsaved: dict[str, int] = {}
        self._has_shrunk = False

    @property
    def is_crowded(self) -> bool:
        """Turning to an agent costs more than its few events, so the longer a batch, the better."""
        return self._has_shrunk or len(self._fleet) > CROWD

    def parts(self, shares: Shares) -> Iterator[Shares]:
        """A batch's shares in groups, between which agents can leave memory. Those that are in it go first."""
        if len(shares) <= CROWD:
            yield shares
            return
        in_order = sorted(shares, key=lambda name: (name not in self._fleet, name))
        for start in range(0, len(in_order), CROWD):
            names = in_order[start : start + CROWD]
            yield dict(zip(names, Selection.gathered([shares[name] for name in names]), strict=True))

    def fold(self, batch: Batch, shares: Shares, earlier: Earlier, outcomes: Outcomes) -> list[Decision]:
        """Fold a batch's shares or a part of them, then `advance` once all are done. Folding a part again does nothing.

        `earlier` holds the decisions that older rules made. They come out again, in place of this fold's.
        """
        adoptions = self._prepare(shares.keys(), earlier)
        unfolded = {}
        for name, share in shares.items():
            first_new = bisect_left(batch.offsets, self._ahead[name]) if name in self._ahead else 0
            unfolded[name] = share[int(share.indexes.searchsorted(first_new)) :] if first_new else share
            outcomes.events += len(unfolded[name])
        for name, adoption in adoptions.items():
            adoption.fold(unfolded.pop(name), outcomes)
        self._fleet.fold_shares(unfolded, outcomes)
        for name in shares.keys() & self._fleet.keys():
            if self._ahead.get(name, 0) < batch.end:
                self._unreported.add(name)
                self._unsaved[name] = self._ahead[name] = batch.end
        return self._finish(shares.keys(), adoptions)

    def change_rules(self, earlier: Earlier) -> Iterator[list[Decision]]:
        """Bring an older release's agents to these rules, in groups between which they can leave memory.

        Those that have yet to pass some of the `earlier` decisions follow as their events come.
        """
        all_names = sorted(self._saved_at)
        for start in range(0, len(all_names), CROWD):
            adoptions = self._prepare(names := all_names[start : start + CROWD], earlier)
            self._unreported.update(names)
            self._unsaved |= {name: self._ahead.get(name, self.offset) for name in names}
            yield self._finish(names, adoptions)
        self.rules_version, self.saved_offset = versions.RULES_VERSION, -1

    def advance(self, offset: int) -> None:
        self.offset = offset
        self._ahead = {name: reached for name, reached in self._ahead.items() if reached > offset}

    def agents(self) -> Iterator[Agent]:
        """Every agent in order of name, to read only. Those that are not in memory do not stay there."""
        for name in sorted(self._fleet.keys() | self._saved_at.keys()):
            if name in self._fleet:
                yield self._fleet[name]
            else:
                self._load({name})
                yield (agent := self._fleet.pop(name))
                vars(agent).clear()

    def is_as_saved(self) -> bool:
        """False if another process has written a different snapshot since this one did."""
        manifest = self._snapshots.manifest(self.number)
        return (manifest.offset, manifest.agents) == (self.offset, self._saved_at)

    def take_unreported(self) -> Iterator[Agent]:
        while self._unreported:
            yield self._fleet[self._unreported.pop()]

    def snapshot(self) -> Iterator[Write]:
        """The writes that save the partition. They must all be made, after those of the output folded so far."""
        yield from self.agent_snapshots(self._unsaved)
        if self.offset != self.saved_offset:
            self.saved_offset = self.offset
            manifest = Manifest(
                self.offset, dict(self._saved_at), self.reader_state, set(self.behind), self.rules_version
            )
            yield partial(self._snapshots.save_manifest, self.number, manifest)

    def agent_snapshots(self, names: Iterable[str]) -> Iterator[Write]:
        """As `snapshot`, for some agents. It may be called between the parts of a batch."""
        due = deque(name for name in names if name in self._unsaved)
        while due:
            states: dict[str, tuple[int, bytes]] = {}
            blocks: dict[str, tuple[int, bytes]] = {}
            size = 0
            while due and size <= _BYTES_AN_INSERT:
                for part, encoded in dump_changes(self._fleet[name := due.popleft()]).items():
                    (states if part == name else blocks)[part] = self._unsaved[name], encoded
                    size += len(encoded)
            self._saved_at.update((name, self._unsaved.pop(name)) for name in states)
            yield partial(self._save, blocks, states)

    def spill_ids(self) -> None:
        """Move old ids to the disk, if they are worth a file. That costs far less than evicting their agents."""
        levels = levels_in_memory(ids for agent in self._fleet.values() for ids in agent.record.id_indexes().values())
        if sum(level.keys.nbytes + level.places.nbytes for level in levels) >= _SPILLED_SHARE * self.footprint:
            move_to_disk(levels)
            self._footprints = {name: self._fleet[name].footprint() for name in self._footprints}
            self.footprint = sum(self._footprints.values())

    def longest_idle(self, footprint: float) -> list[str]:
        """As many agents as must leave memory for the rest to fit in so many bytes."""
        names, left = [], self.footprint
        for name, size in self._footprints.items():
            if left <= footprint:
                break
            names.append(name)
            left -= size
        return names

    def evict(self, names: Iterable[str]) -> None:
        """They must have been saved."""
        for name in names:
            self.footprint -= self._footprints.pop(name)
            self._has_shrunk = True
            # Learners point back at their agent. Without this the memory would wait for the cycle collector.
            vars(self._fleet.pop(name)).clear()

    def _prepare(self, names: Collection[str], earlier: Earlier) -> dict[str, Adoption]:
        """Load these agents. Returns the adoption of each that is still under older rules."""
        fleet = self._fleet
        self._load({name for name in names if name not in fleet and name in self._saved_at})
        adoptions = {
            name: adoption
            for name in sorted(names)
            if name in earlier or (name in fleet and fleet[name].record.rules_version < versions.RULES_VERSION)
            if not (adoption := Adoption(fleet[name], earlier.get(name, ()))).is_over
        }
        for adoption in adoptions.values():
            adoption.catch_up()
        return adoptions

    def _finish(self, names: Collection[str], adoptions: dict[str, Adoption]) -> list[Decision]:
        decisions = [decision for adoption in adoptions.values() for decision in adoption.decisions]
        for name in sorted(self._fleet.keys() & names):
            agent = self._fleet[name]
            decisions += agent.take_decisions()
            for ids in agent.record.id_indexes().values():
                spill(ids)
            footprint = agent.footprint()
            self.footprint += footprint - self._footprints.pop(name, 0)
            self._footprints[name] = footprint
        return decisions

    def _save(self, *in_order: Mapping[str, tuple[int, bytes]]) -> None:
        for parts in filter(None, in_order):
            self._snapshots.save(self.number, parts)

    def _load(self, names: set[str]) -> None:
        for name, offset, state in list(self._snapshots.load(self.number, names)):
            if offset < self._saved_at[name]:
                continue
            try:
                self._fleet[name] = load_agent(state, self._fetch_blocks, spill)
            except UnreadableState as error:
                raise BadSnapshot(self.number, str(error)) from None
            if offset > self.offset:
                self._ahead[name] = offset
        if missing := names - self._fleet.keys():
            raise BadSnapshot(self.number, f"the state of agent {min(missing)!r} is missing")

    def _fetch_blocks(self, names: Sequence[str]) -> Iterator[bytes | None]:
        for start in range(0, len(names), _BLOCKS_A_QUERY):
            wanted = names[start : start + _BLOCKS_A_QUERY]
            found = {name: block for name, _, block in self._snapshots.load(self.number, wanted)}
            yield from map(found.get, wanted)
