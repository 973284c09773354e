"""Groups error text online. Equal wordings are one group; different ones merge on the evidence in `merging.py`."""

from functools import lru_cache
from operator import attrgetter

from msgspec import Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from strop_processors.patterns.categories import categorise
from strop_processors.patterns.merging import Affix, affixes_of, same_but_for_slots
from strop_processors.patterns.reading import Reading, Words, read
from strop_processors.patterns.template import Template
from strop_processors.patterns.tokens import collapsed, is_exception, opening_length

MAX_GROUPS = 1_000
MAX_FORMER_IDS = 256
_WORDINGS_PER_GROUP = 4
_BUCKET_SIZE = 16
_RARE = 2
_ESTABLISHED = 5


class Group(Struct, eq=False, gc=False):
    """Messages that say the same thing."""

    id: str
    # The number of its first message, and the hash of that message's wording.
    serial: int
    key: int
    template: Template
    origin: str
    category: str
    count: int = 0
    last: int = 0
    # How often the template had to give up words.
    widened: int = 0
    former_ids: tuple[str, ...] = ()

    @property
    def confidence(self) -> float:
        """The chance that the next message has all of the template's words, by Laplace's rule of succession.

        Each of the n - 1 messages after the first was a trial, which failed if it widened the template:
        (n - 1 - widened + 1) / (n - 1 + 2).
        """
        return max(0, self.count - self.widened) / (self.count + 1)

    def __str__(self) -> str:
        return f"{self.template.text} (in {self.origin})" if self.origin else self.template.text


class Grouping(Struct):
    """One agent's groups, at most `limit` of them. Whoever reads `gone`, the merged and forgotten ones, clears it.

    >>> grouping = Grouping()
    >>> ids = [grouping.add(f"No such user {name} here").id for name in ("ann", "bob", "eve")]
    >>> {str(grouping.current(it)) for it in ids}
    {'No such user <*> here'}
    """

    limit: int = MAX_GROUPS
    messages: int = 0
    groups: dict[str, Group] = {}
    gone: list[Group] = []
    # The id that each merged group went into, for as long as the indexes below may name it.
    merged_into: dict[str, str] = {}
    # The indexes are by hash, so that they hold no text to erase.
    by_wording: dict[int, str] = {}
    # The latest wordings of one length and first word, with their groups: all that a new wording is compared with.
    buckets: dict[int, list[tuple[str, str]]] = {}
    # The groups that share an affix until there are enough of them, and then the one group that they became.
    by_affix: dict[int, list[str] | str] = {}

    def add(self, text: str, tool: str | None = None) -> Group:
        """`tool` makes it the error of a step, which is never grouped with a run's or another tool's."""
        return self.add_read(read(text, tool))

    def add_read(self, reading: Reading) -> Group:
        self.messages += 1
        key = _hash(reading.key)
        if (known := self.by_wording.get(key)) is None:
            self._make_room()
            group = self._place(key, reading)
            self.by_wording[key] = group.id
        else:
            group = self.groups.get(known) or self.groups[self._current_id(known)]
            if group.template.values != []:
                group.template.blank_values(reading.message)
        group.count += 1
        group.last = self.messages
        return group

    def find(self, text: str) -> Group | None:
        """The group of a text that was added before, unless it is forgotten. Changes nothing."""
        reading = read(text)
        if known := self.by_wording.get(_hash(reading.key)):
            return self.current(known)
        _, bucket, affixes = _index_keys(reading)
        matches, _ = same_but_for_slots(reading.words, self.buckets.get(bucket, ()))
        matches += [merged for name, _ in affixes if isinstance(merged := self.by_affix.get(name), str)]
        return self.current(matches[0]) if matches else None

    def current(self, group_id: str) -> Group | None:
        """The group with this id, or the one that it went into."""
        return self.groups.get(self._current_id(group_id))

    def _current_id(self, group_id: str) -> str:
        while group_id in self.merged_into:
            group_id = self.merged_into[group_id]
        return group_id

    def _place(self, key: int, reading: Reading) -> Group:
        """The group for a wording not seen before."""
        category, bucket_key, affixes = _index_keys(reading)
        bucket, message = self.buckets.get(bucket_key, []), reading.message
        matches, general = same_but_for_slots(reading.words, bucket)
        if matches:
            # A value beside the new slot has hidden it from wordings that had values in both places.
            general_key = _hash(" ".join(collapsed(general)) + "".join(reading.key.partition("\n")[1:]))
            group = self._merge([*matches, self.by_wording.get(general_key, matches[0])], message, False)
            self.by_wording[general_key] = group.id
            bucket = [entry for entry in bucket if entry[1] not in matches]
        elif merged := self._merge_by_affix(affixes, message):
            return merged
        else:
            # With the serial, an id is never used again after its group was merged or forgotten.
            group_id = xxh3_64_hexdigest(f"{self.messages} {reading.key}".encode(errors="replace"))[:12]
            group = Group(group_id, self.messages, key, Template.of(message), reading.origin, category)
            self.groups[group_id] = group
            for name, _ in affixes:
                if isinstance(waiting := self.by_affix.setdefault(name, []), list):
                    waiting.append(group_id)
        self.buckets[bucket_key] = [*bucket[1 - _BUCKET_SIZE :], (" ".join(general), group.id)]
        return group

    def _merge_by_affix(self, affixes: list[tuple[int, Affix]], message: str) -> Group | None:
        for name, affix in affixes:
            members = self.by_affix.get(name, [])
            if isinstance(members, str):
                return self._merge([members], message, not affix.closing)
            if len(members) + 1 >= affix.needed:
                unmerged = filter(None, map(self.groups.get, members))
                members[:] = [it.id for it in unmerged if not (affix.rare_only and it.count > _RARE)]
            if len(members) + 1 >= affix.needed:
                group = self._merge(members, message, not affix.closing)
                self.by_affix[name] = group.id
                return group
        return None

    def _merge(self, ids: list[str], message: str, open_ended: bool) -> Group:
        """The oldest of the groups, now covering the others and the message."""
        groups = map(self.groups.__getitem__, dict.fromkeys(map(self._current_id, ids)))
        oldest, *others = sorted(groups, key=attrgetter("serial"))
        for other in others:
            # A group that has lost count of its former ids could not hand them on.
            if len(other.former_ids) < MAX_FORMER_IDS:
                oldest.widened += other.widened + oldest.template.blank_words(other.template.text, open_ended)
                oldest.count += other.count
                oldest.former_ids = (*oldest.former_ids, other.id, *other.former_ids)[:MAX_FORMER_IDS]
                self.merged_into[other.id] = oldest.id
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
        elif len(self.by_wording) < self.limit * _WORDINGS_PER_GROUP:
            return
        self._reindex()

    def _reindex(self) -> None:
        """Keep only the wording that founded each group. The others find their way back by bucket or affix."""
        self.by_wording = {group.key: group.id for group in self.groups.values()}
        buckets, affixes, self.buckets, self.by_affix = self.buckets, self.by_affix, {}, {}
        ids = {it: it for it in self.groups} | {it: group.id for it in self.merged_into if (group := self.current(it))}
        for name, bucket in buckets.items():
            if kept := [(wording, ids[it]) for wording, it in bucket if it in ids]:
                self.buckets[name] = kept
        is_kept = self.groups.__contains__
        for name, members in affixes.items():
            if isinstance(members, str):
                if members in ids:
                    self.by_affix[name] = ids[members]
            elif waiting := list(filter(is_kept, members)):
                self.by_affix[name] = waiting
        self.merged_into = {}


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="replace"))


def _index_keys(reading: Reading) -> tuple[str, int, list[tuple[int, Affix]]]:
    """A wording's category, bucket and affixes. Two statuses, origins, categories or exceptions never share any."""
    kind = reading.key.partition("\n")[2]
    return _keys_of_wording(reading.words, reading.status, kind, opening_length(reading.message))


@lru_cache(maxsize=1_024)
def _keys_of_wording(words: Words, status: str, kind: str, opening: int) -> tuple[str, int, list[tuple[int, Affix]]]:
    """A fleet's agents meet the same errors, and each must place them."""
    category = categorise(words, status).name
    kind = " ".join((kind, category, *filter(is_exception, words)))
    affixes = [(_hash(f"{kind}\n{name}"), affix) for name, affix in affixes_of(words, opening)]
    return category, _hash(f"{kind}\n{len(words)} {words[0] if words else ''}"), affixes
