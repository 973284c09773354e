"""Values such as 03/04/2026 and 1,234, which read two ways until a flag or the file's other values settle them."""

# What people and spreadsheets put in place of a number or a date that they do not have.
NO_VALUE = frozenset(("", "-", "--", "\N{EM DASH}", "n/a", "#n/a", "na", "nan", "nat", "null", "none", "\\n"))


class Ambiguous(ValueError):
    """The message gives the readings, and the flag that chooses between them."""


class Convention:
    """Which way a file writes something: as a flag says, or else as its unambiguous values agree."""

    def __init__(self, flag: str, stated: str | None) -> None:
        self._flag, self._stated = flag, stated
        self._seen: set[str] = set()
        # Set once so much of the file is read that no value is likely to settle it.
        self.trusts_usual = False

    def observe(self, way: str) -> None:
        """Take note of a value that reads only this way."""
        if self._stated and way != self._stated:
            raise ValueError(f"does not fit {self._flag} {self._stated}")
        self._seen.add(way)

    def settled(self, usual: str | None = None) -> str | None:
        """The way to read a value that reads two ways. `usual` counts only if no value has shown a way."""
        if self._stated or len(self._seen) == 1:
            return self._stated or next(iter(self._seen))
        return usual if self.trusts_usual and not self._seen else None
