"""Groups error text online. Equal wordings are one group; different ones merge on the evidence in `kinship.py`."""

from operator import attrgetter

from xxhash import xxh3_64_hexdigest

from strop_processors.patterns.categories import categorise
from strop_processors.patterns.kinship import Frame, frames_of, same_but_for_slots
from strop_processors.patterns.reading import Words, read
from strop_processors.patterns.template import Template
from strop_processors.patterns.tokens import collapsed, is_exception

MAX_GROUPS = 1_000
MAX_FORMER_IDS = 256
_WORDINGS_PER_GROUP = 4
_SHELF = 16
_RARE = 2
_ESTABLISHED = 5


class Group:
    """Messages that say the same thing. `widened` counts the times that the template had to give up words."""

    __slots__ = (
        *("category", "count", "former_ids", "id", "key", "last", "origin", "serial", "survivor", "template"),
        "widened",
    )

    def __init__(self, serial: int, key: str, message: str, origin: str, category: str) -> None:
        # With the serial, an id is never used again after its group was merged or forgotten.
        self.id = xxh3_64_hexdigest(f"{serial} {key}".encode(errors="replace"))[:12]
        self.serial, self.key, self.origin, self.category = serial, key, origin, category
        self.template = Template(message)
        self.count = self.last = self.widened = 0
        self.former_ids: tuple[str, ...] = ()
        self.survivor: Group | None = None

    def current(self) -> "Group":
        group = self
        while group.survivor is not None:
            group = group.survivor
        return group

    @property
    def confidence(self) -> float:
        """The chance that the next message has all of the template's words, by Laplace's rule of succession.

        Each of the n - 1 messages after the first was a trial, which failed if it widened the template:
        (n - 1 - widened + 1) / (n - 1 + 2).
        """
        return max(0, self.count - self.widened) / (self.count + 1)

    def absorb(self, other: "Group", open_ended: bool) -> None:
        self.widened += other.widened + self.template.blank_words(str(other.template), open_ended)
        self.count += other.count
        self.former_ids = (*self.former_ids, other.id, *other.former_ids)[:MAX_FORMER_IDS]
        other.survivor = self

    def __str__(self) -> str:
        return f"{self.template} (in {self.origin})" if self.origin else str(self.template)


class Grouping:
    """One agent's groups, at most `limit` of them. Whoever reads `gone`, the merged and forgotten ones, clears it.

    >>> grouping = Grouping()
    >>> groups = [grouping.add(f"No such user {name} here") for name in ("ann", "bob", "eve")]
    >>> {str(group.current()) for group in groups}
    {'No such user <*> here'}
    """

    __slots__ = ("by_key", "frames", "gone", "groups", "limit", "messages", "shelves")

    def __init__(self, limit: int = MAX_GROUPS) -> None:
        self.limit, self.messages = limit, 0
        self.groups: dict[str, Group] = {}
        self.gone: list[Group] = []
        self.by_key: dict[str, Group] = {}
        # The latest wordings of one length and first word: all that a new wording is compared with.
        self.shelves: dict[str, list[tuple[Words, Group]]] = {}
        # The groups that wait in a frame for enough company, or the one that they became.
        self.frames: dict[str, list[Group] | Group] = {}

    def add(self, text: str) -> Group:
        key, words, message, status, origin = read(text)
        self.messages += 1
        group = self.by_key.get(key)
        if group is None:
            self._make_room()
            group = self.by_key[key] = self._place(key, words, message, status, origin)
        else:
            if group.survivor is not None:
                group = self.by_key[key] = group.current()
            group.template.blank_values(message)
        group.count += 1
        group.last = self.messages
        return group

    def find(self, text: str) -> Group | None:
        """The group of a text that was added before, unless it is forgotten. Changes nothing."""
        key, words, _, status, _ = read(text)
        if group := self.by_key.get(key):
            return group.current()
        _, shelf, frames = _addresses(key, words, status)
        kin, _ = same_but_for_slots(words, self.shelves.get(shelf, ()))
        kin += [merged for name, _ in frames if isinstance(merged := self.frames.get(name), Group)]
        return kin[0].current() if kin else None

    def _place(self, key: str, words: Words, message: str, status: str, origin: str) -> Group:
        """The group for a wording not seen before."""
        category, shelf_name, frames = _addresses(key, words, status)
        shelf = self.shelves.get(shelf_name, [])
        kin, general = same_but_for_slots(words, shelf)
        if kin:
            # A value beside the new slot has hidden it from wordings that had values in both places.
            general_key = " ".join(collapsed(general)) + "".join(key.partition("\n")[1:])
            group = self.by_key[general_key] = self._merge([*kin, self.by_key.get(general_key, kin[0])], message, False)
            shelf = [entry for entry in shelf if entry[1] not in kin]
        elif framed := self._framed(frames, message):
            return framed
        else:
            group = Group(self.messages, key, message, origin, category)
            self.groups[group.id] = group
            for name, _ in frames:
                waiting = self.frames.setdefault(name, [])
                if isinstance(waiting, list):
                    waiting.append(group)
        self.shelves[shelf_name] = [*shelf[1 - _SHELF :], (general, group)]
        return group

    def _framed(self, frames: list[tuple[str, Frame]], message: str) -> Group | None:
        for name, frame in frames:
            members = self.frames.get(name, [])
            if isinstance(members, Group):
                return self._merge([members], message, not frame.closing)
            if len(members) + 1 >= frame.needed:
                members[:] = [m for m in members if m.survivor is None and not (frame.rare_only and m.count > _RARE)]
            if len(members) + 1 >= frame.needed:
                group = self.frames[name] = self._merge(members, message, not frame.closing)
                return group
        return None

    def _merge(self, groups: list[Group], message: str, open_ended: bool) -> Group:
        """The oldest of the groups, now covering the others and the message."""
        oldest, *others = sorted(dict.fromkeys(group.current() for group in groups), key=attrgetter("serial"))
        for other in others:
            # A group that has lost count of its former ids could not hand them on.
            if len(other.former_ids) < MAX_FORMER_IDS:
                oldest.absorb(other, open_ended)
                self.gone.append(self.groups.pop(other.id))
        oldest.widened += oldest.template.blank_words(message, open_ended)
        return oldest

    def _make_room(self) -> None:
        """At the limit, forget a quarter of the groups: the rarest first, then those unseen for longest."""
        if len(self.groups) >= self.limit:
            ranked = sorted(self.groups.values(), key=lambda group: (min(group.count, _ESTABLISHED), group.last))
            # The newest stay, or a table full of old patterns would never let a new one reach its count.
            newest = sorted(ranked, key=attrgetter("last"))[-max(1, self.limit // 4)].last
            ranked = [group for group in ranked if group.last < newest]
            self.gone += [self.groups.pop(group.id) for group in ranked[: max(1, self.limit // 4)]]
        elif len(self.by_key) < self.limit * _WORDINGS_PER_GROUP:
            return
        self._reindex()

    def _reindex(self) -> None:
        """Keep only the wording that founded each group. The others find their way back by shelf or frame."""

        def kept(group: Group) -> bool:
            return group.current().id in self.groups

        self.by_key = {group.key: group for group in self.groups.values()}
        shelves = ((name, [entry for entry in shelf if kept(entry[1])]) for name, shelf in self.shelves.items())
        self.shelves = {name: shelf for name, shelf in shelves if shelf}
        frames, self.frames = self.frames, {}
        for name, members in frames.items():
            if isinstance(members, Group):
                if kept(members):
                    self.frames[name] = members
            elif waiting := list(filter(kept, members)):
                self.frames[name] = waiting


def _addresses(key: str, words: Words, status: str) -> tuple[str, str, list[tuple[str, Frame]]]:
    """A wording's category, shelf and frames. Two statuses, origins, categories or exceptions never share any."""
    category = categorise(words, status).name
    kind = " ".join((key.partition("\n")[2], category, *filter(is_exception, words)))
    frames = [(f"{kind}\n{name}", frame) for name, frame in frames_of(words)]
    return category, f"{kind}\n{len(words)} {words[0] if words else ''}", frames
