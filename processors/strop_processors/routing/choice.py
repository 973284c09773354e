"""Chooses a strategy for each cell, from predictions."""

from collections.abc import Callable, Sequence
from itertools import combinations, groupby
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from strop_processors.routing.keys import Key
from strop_processors.routing.model import Cell, Floats
from strop_schemas.routing import Condition

# For each cell, a strategy's index. The baseline's is 0.
Choice = NDArray[np.intp]
Label = TypeVar("Label")
# Some levels of each key.
_Box = tuple[tuple[int, ...], ...]

MOST_ROUTES = 16
# The share of the whole benefit that one more route, or key, must add.
_PRICE_OF_A_ROUTE, _PRICE_OF_A_KEY = 0.01, 0.05


def cheapest(outcomes: Floats, amounts: Floats, allowed_loss: float) -> Choice:
    """Greedily, the least total amount whose total outcome is within the loss of the baseline's.

    >>> outcomes, amounts = np.array([[0.9, 0.89], [0.9, 0.5], [0.5, 0.6]]), np.array([[9.0, 1], [9, 1], [9, 1]])
    >>> cheapest(outcomes, amounts, 0.0).tolist()
    [1, 0, 1]
    """
    rows, choice = np.arange(len(outcomes)), np.zeros(len(outcomes), np.intp)
    while True:
        loss = outcomes[rows, choice][:, None] - outcomes
        saving = amounts[rows, choice][:, None] - amounts
        possible = (saving > 0) & (loss <= allowed_loss)
        if not possible.any():
            return choice
        # Where nothing is lost, the best outcome comes first, and leaves most to spend.
        rank = np.where(loss <= 0, loss - 1, loss / np.where(possible, saving, 1))
        row, strategy = np.unravel_index(np.where(possible, rank, np.inf).argmin(), rank.shape)
        choice[row] = strategy
        allowed_loss -= loss[row, strategy]


def segments_of(cells: Sequence[Cell], keys: Sequence[int]) -> tuple[list[Cell], Floats]:
    """The cells that these keys alone tell apart, and a matrix that sums the given cells into them."""
    projected = [tuple(cell[key] for key in keys) for cell in cells]
    segments = sorted(set(projected))
    return segments, np.array([[it == segment for it in projected] for segment in segments], float)


class Candidate(NamedTuple):
    choice: Choice
    routes: list[tuple[Condition, int]]


def simplest(
    keys: Sequence[Key],
    cells: Sequence[Cell],
    combinable: Sequence[int],
    choose: Callable[[Floats], Choice],
    benefit: Callable[[Choice], float],
) -> Candidate:
    """The best short table, on any one key or several of those that are `combinable`.

    `choose` is given a matrix that sums cells into segments, and picks a strategy for each segment.
    """
    best, most = Candidate(np.zeros(len(cells), np.intp), []), 0.0
    for count in range(1, len(keys) + 1):
        for used in combinations(combinable if count > 1 else range(len(keys)), count):
            segments, members = segments_of(cells, used)
            chosen = choose(members)
            labels = {segment: int(it) for segment, it in zip(segments, chosen, strict=True) if it}
            routes = merged([keys[key] for key in used], labels)
            choice = chosen[members.argmax(axis=0)]
            worth = benefit(choice) * (1 - _PRICE_OF_A_ROUTE * len(routes) - _PRICE_OF_A_KEY * count)
            if len(routes) <= MOST_ROUTES and worth > most:
                best, most = Candidate(choice, routes), worth
    return best


def merged(keys: Sequence[Key], labels: dict[Cell, Label]) -> list[tuple[Condition, Label]]:
    """Conditions that cover just these cells, with those of one label joined along each key in turn."""
    boxes: list[tuple[_Box, Label]] = [
        (tuple((level,) for level in cell), label) for cell, label in sorted(labels.items())
    ]
    for at, key in enumerate(keys):
        alike: dict[tuple[_Box, Label], list[int]] = {}
        for box, label in boxes:
            alike.setdefault((box[:at] + box[at + 1 :], label), []).extend(box[at])
        boxes = [
            ((*others[:at], part, *others[at:]), label)
            for (others, label), levels in alike.items()
            for part in (_adjacent(sorted(levels)) if key.edges else [tuple(sorted(levels))])
        ]
    return [
        ({key.name: key.allowed(list(levels)) for key, levels in zip(keys, box, strict=True)}, label)
        for box, label in boxes
    ]


def _adjacent(levels: list[int]) -> list[tuple[int, ...]]:
    stretches = groupby(enumerate(levels), lambda pair: pair[1] - pair[0])
    return [tuple(level for _, level in stretch) for _, stretch in stretches]
