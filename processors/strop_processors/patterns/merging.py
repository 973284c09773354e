"""When different wordings are one error: the evidence that it takes to merge them."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from operator import ne
from typing import NamedTuple

from strop_processors.patterns.reading import Words
from strop_processors.patterns.tokens import VALUE, is_exception

# Two words in one place may be two errors. Three make the place a slot.
SLOT_WORDINGS = 3
# Words that tell one outcome from another, and so are never taken for values.
_OUTCOME = re.compile(
    r"[a-z]{3,}(?:ed|ing)|not?|on|off|up|down|ok|in|out|start|stop|begin|end|open|close|read|write|reset|error"
    r"|success|failure|timeout",
    re.IGNORECASE,
)
# What every error of an API starts with says nothing about which error it is.
_ENVELOPE = frozenset((VALUE, "Error", "error", "code", "status", "type", "message", "detail", "body"))


class Affix(NamedTuple):
    """Wordings that share `opening` and `closing` words merge once there are `needed` of them."""

    opening: int
    closing: int
    needed: int
    rare_only: bool = False


# The less they share, the more of them it takes. The last two keep free text from making a pattern a message.
AFFIXES = (Affix(6, 0, 4), Affix(3, 2, 4), Affix(4, 0, 6, rare_only=True), Affix(3, 0, 24, rare_only=True))


def affixes_of(words: Words, introduction: int) -> Iterator[tuple[str, Affix]]:
    """Each affix that the wording is long enough for, with the words that fill it.

    Many faults share the words that introduce a cause, so those count only for the last affix.
    """
    every = [n for n, word in enumerate(words) if word not in _ENVELOPE and not is_exception(word)]
    of_cause = every[bisect_left(every, introduction) :]
    for number, affix in enumerate(AFFIXES):
        specific = every if affix is AFFIXES[-1] else of_cause
        if len(specific) >= affix.opening + affix.closing:
            opening = words[: specific[affix.opening - 1] + 1]
            closing: Words = ()
            if affix.closing:
                start = specific[-affix.closing]
                closing = (*filter(_OUTCOME.fullmatch, words[len(opening) : start]), *words[start:])
            yield f"{number} {' '.join(opening)}\n{' '.join(closing)}", affix


def same_but_for_slots(words: Words, others: Sequence[tuple[str, str]]) -> tuple[list[str], Words]:
    """Of `others`, each a wording and its group, the groups that are the same error; and the wording that covers them.

    A word may stand where another wording has a value. Words that differ need several wordings as witnesses.

    >>> same_but_for_slots(("no", "user", "eve"), [("no user ann", "a"), ("no user bob", "b")])
    (['a', 'b'], ('no', 'user', '*'))
    """
    fixed = len(words) - words.count(VALUE)
    witnesses: dict[tuple[int, ...], list[str]] = {}
    for wording, owner in others:
        other = wording.split(" ")
        # An erasure may have changed its length.
        if len(other) != len(words) or 2 * sum(map(ne, words, other)) > len(words):
            continue
        differing = [n for n, word in enumerate(words) if word != other[n]]
        slots = tuple(n for n in differing if VALUE not in (words[n], other[n]))
        shared = fixed - sum(words[n] != VALUE for n in differing)
        if shared < max(2, len(differing), 2 * len(slots)):
            continue
        if any(_OUTCOME.fullmatch(words[n]) or _OUTCOME.fullmatch(other[n]) for n in differing):
            continue
        matches = witnesses.setdefault(slots, [])
        matches.append(owner)
        if not slots or len(matches) + 1 >= SLOT_WORDINGS + (len(slots) > 1):
            general = tuple(VALUE if n in differing else word for n, word in enumerate(words))
            more, general = same_but_for_slots(general, [entry for entry in others if entry[1] not in matches])
            return matches + more, general
    return [], words
