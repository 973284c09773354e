"""Sorts the values of a context key into a bounded number of levels."""

from bisect import bisect_right

from msgspec import Struct

from strop_schemas.routing import Range, as_number

# Runs after which a key is known to hold either names or numbers.
WARM_UP = 200
MOST_VALUES = 48
_COUNTED_VALUES = 512
# A value is rare until it has this many runs and this share of them.
_COMMON_RUNS, _COMMON_SHARE = 10, 0.005
# Fewer distinct numbers than this are names, such as versions or plans.
_DISTINCT_NUMBERS = 12
_BINS = 10
_NUMERIC_SHARE = 0.9


class Key(Struct):
    """A level is a common value, or for a numeric key a range that held about a tenth of the first runs."""

    name: str
    seen: int = 0
    levels: dict[str, int] = {}
    edges: list[float] = []
    rare: dict[str, int] = {}

    def observe(self, value: str | None) -> int | None:
        """Count the value, and give its level; None while it has none."""
        if value is not None:
            self.seen += 1
            if not self.edges and value not in self.levels and len(self.levels) < MOST_VALUES:
                self._count(value)
        return self.level(value)

    def level(self, value: str | None) -> int | None:
        if value is None:
            return None
        if self.edges:
            number = as_number(value)
            return None if number is None else bisect_right(self.edges, number)
        return self.levels.get(value)

    def allowed(self, levels: list[int]) -> list[str] | Range:
        """The values of these levels. A numeric key's must be adjacent."""
        if self.edges:
            bounds = [None, *self.edges, None]
            return Range(bounds[min(levels)], bounds[max(levels) + 1])
        names = list(self.levels)
        return sorted(names[level] for level in levels)

    def example(self, level: int) -> str:
        """A value of the level."""
        if self.edges:
            return repr(self.edges[level - 1] if level else self.edges[0] - abs(self.edges[0]) / 100 - 1e-9)
        return list(self.levels)[level]

    def _count(self, value: str) -> None:
        self.rare[value] = self.rare.get(value, 0) + 1
        if self.seen == WARM_UP:
            self._end_warm_up()
        elif self.seen > WARM_UP:
            self._promote(value)
        if len(self.rare) > _COUNTED_VALUES:
            # Misra and Gries: a common value outlasts this, and a rare one does not.
            self.rare = {name: count - 1 for name, count in self.rare.items() if count > 1}

    def _end_warm_up(self) -> None:
        counted = [(as_number(value), count) for value, count in self.rare.items()]
        numbers = sorted(number for number, count in counted if number is not None for _ in range(count))
        if len(numbers) >= _NUMERIC_SHARE * WARM_UP and len(set(numbers)) >= _DISTINCT_NUMBERS:
            cuts = [numbers[len(numbers) * part // _BINS] for part in range(1, _BINS)]
            # As few digits as keep the cuts apart, since people read them.
            for digits in range(2, 18):
                self.edges = sorted({float(f"{cut:.{digits}g}") for cut in cuts})
                if len(self.edges) == len(set(cuts)):
                    break
            self.rare = {}
        for value in list(self.rare):
            self._promote(value)

    def _promote(self, value: str) -> None:
        if self.rare[value] >= max(_COMMON_RUNS, _COMMON_SHARE * self.seen):
            self.levels[value] = len(self.levels)
            del self.rare[value]
