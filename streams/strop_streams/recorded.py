"""The recorded decisions, held in memory by agent and seq for a fold to compare its own with."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cramjam
import msgspec

from strop_processors import versions
from strop_processors.adoption import RULES_CHANGED
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError

_TOLERANCE = 1e-9


def newer_rules(version: int) -> StropError:
    return StropError(f"the store has rules version {version}, and this Strop knows {versions.RULES_VERSION}: upgrade")


def agrees(one: Any, other: Any) -> bool:
    """Equal as JSON, with numbers compared to a billionth."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(agrees(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(agrees, one, other))
    if isinstance(one, bool) != isinstance(other, bool):
        return False
    if {type(one), type(other)} in ({float}, {float, int}) and max(abs(one), abs(other)) < 1e308:
        return bool(abs(one - other) <= _TOLERANCE * max(1, abs(one), abs(other)))
    return bool(one == other)


class _Entry(NamedTuple):
    """Compressed, a decision takes about 1 KB."""

    decision_id: str
    rules_version: int
    packed: bytes

    def json(self) -> bytes:
        return bytes(cramjam.zstd.decompress(self.packed))

    def decision(self) -> Decision:
        return Decision.model_validate_json(self.json())


class RecordedDecisions:
    """Holds the first decision recorded under each agent and seq."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[int, _Entry]] = {}
        self.last_seq: dict[str, int] = {}
        self.rules_versions: set[int] = set()

    def add(self, decisions: Iterable[Decision]) -> list[Decision]:
        """Returns those that contradict one held already. Mere repeats are dropped."""
        conflicts = []
        for decision in decisions:
            agent, seq, rules = decision.agent, decision.seq, decision.evidence.get("rules_version")
            if seq > 0 and not self._entry(agent, seq):
                rules = rules if type(rules) is int and rules > 0 else 0
                packed = bytes(cramjam.zstd.compress(_encode(decision), level=1))
                self._entries.setdefault(agent, {})[seq] = _Entry(decision.decision_id, rules, packed)
                self.last_seq[agent] = max(seq, self.last_seq.get(agent, 0))
                self.rules_versions.add(rules)
            elif not self.holds(decision):
                conflicts.append(decision)
        return conflicts

    def of_older_rules(self) -> dict[str, Sequence[Decision]]:
        """For each agent, its first decisions as far as older rules made them, and the one that changed the rules."""
        older, found = range(1, versions.RULES_VERSION), dict[str, Sequence[Decision]]()
        for agent in self._entries:
            entries = self._in_order(agent)
            count = next((at for at, entry in enumerate(entries) if entry.rules_version not in older), len(entries))
            count += count < len(entries) and entries[count].decision().kind == RULES_CHANGED
            if count:
                found[agent] = _Unpacking(entries[:count])
        return found

    def get(self, agent: str, seq: int) -> Decision | None:
        entry = self._entry(agent, seq)
        return entry.decision() if entry else None

    def holds(self, decision: Decision) -> bool:
        """Whether the decision recorded under its agent and seq agrees with it."""
        if not (entry := self._entry(decision.agent, decision.seq)):
            return False
        return entry.json() == _encode(decision) or agrees(vars(entry.decision()), vars(decision))

    def of(self, agent: str, first_seq: int = 1, last_seq: float = float("inf")) -> Iterator[Decision]:
        return (entry.decision() for entry in self._in_order(agent, first_seq, last_seq))

    def with_id(self, prefix: str, covers: Callable[[str], bool]) -> dict[str, Decision]:
        """At most five decisions whose ids start so, by id."""
        entries = (it for agent in filter(covers, self._entries) for it in self._entries[agent].values())
        found = [entry for entry in entries if entry.decision_id.startswith(prefix)]
        return {entry.decision_id: entry.decision() for entry in found[:5]}

    def _entry(self, agent: str, seq: int) -> _Entry | None:
        return self._entries.get(agent, {}).get(seq)

    def _in_order(self, agent: str, first_seq: int = 1, last_seq: float = float("inf")) -> list[_Entry]:
        own = self._entries.get(agent, {})
        return [own[seq] for seq in sorted(own) if first_seq <= seq <= last_seq]


class _Unpacking(Sequence[Decision]):
    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: Any) -> Any:
        return _Unpacking(self._entries[index]) if isinstance(index, slice) else self._entries[index].decision()


def _encode(decision: Decision) -> bytes:
    return msgspec.json.encode(vars(decision))
