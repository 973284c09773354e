"""The readable form of a pattern: its first message, with `<*>` wherever later ones differ."""

import re

from msgspec import Struct
from msgspec.structs import replace

from strop_processors.patterns.tokens import VALUE, scan

BLANK = "<*>"
_BLANKS = re.compile(r"<\*>(?:[ ,]{1,2}<\*>)+")


class Template(Struct, gc=False):
    """A value stays readable for as long as every message has it.

    >>> template = Template.of("No module named 'yaml' in worker 7")
    >>> template.blank_values("No module named 'yaml' in worker 12")
    >>> template.text
    "No module named 'yaml' in worker <*>"
    """

    text: str
    # The first message between two spaces, and its length. The positions below are in it.
    first: str
    length: int
    cut: int
    edits: int = 0
    blanks: list[tuple[int, int]] = []
    # The values still shown, each with the character on either side. Found when a second message arrives.
    values: list[tuple[str, int, int]] | None = None

    @classmethod
    def of(cls, message: str) -> "Template":
        return cls(_tidy(message), f" {message} ", len(message) + 2, len(message) + 2)

    def after_erasure(self) -> "Template":
        """An erasure rewrites text and so moves the positions in it. The template then starts afresh from `text`."""
        return self if len(self.first) == self.length else replace(self.of(self.text), edits=self.edits)

    def blank_values(self, message: str) -> None:
        """Blank the values that `message` lacks."""
        if self.values is None:
            self.values = self._pieces(words=False)
        padded = f" {message} "
        for value in self.values:
            if value[0] not in padded:
                self.blanks += [(left, right) for text, left, right in self.values if text not in padded]
                self.values = [kept for kept in self.values if kept[0] in padded]
                self.edits, self.text = self.edits + 1, self._render()
                return

    def blank_words(self, message: str, open_ended: bool) -> bool:
        """Blank the words that `message` lacks, or end the template at the first of them. True if it lost any."""
        self.blank_values(message)
        theirs = [message[left:right] for _, left, right in scan(message)]
        lost, place = [], 0
        for text, left, right in self._pieces(words=True):
            if left >= self.cut or (left, right) in self.blanks:
                continue
            if text[1:-1] in theirs[place:]:
                place = theirs.index(text[1:-1], place) + 1
            else:
                lost.append((left, right))
        cut = self.cut
        if open_ended:
            self.cut = min(self.cut, lost[0][0] if lost else len(self.first) - 1)
        else:
            self.blanks += lost
        if lost or cut != self.cut:
            self.edits, self.text = self.edits + bool(lost), self._render()
        return bool(lost)

    def _pieces(self, words: bool) -> list[tuple[str, int, int]]:
        message = self.first[1:-1]
        return [
            (self.first[left : right + 2], left + 1, right + 1)
            for token, left, right in scan(message)
            if (token not in ("", VALUE)) == words
        ]

    def _render(self) -> str:
        parts: list[str] = []
        at = 0
        for left, right in sorted(self.blanks):
            if right > self.cut:
                break
            parts += self.first[at:left], BLANK
            at = right
        parts += self.first[at : self.cut], " …" if self.cut < len(self.first) else ""
        return _tidy("".join(parts))


def _tidy(text: str) -> str:
    return _BLANKS.sub(BLANK, " ".join(text.split()))
