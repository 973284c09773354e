"""Reads an error text into what identifies it: its wording, its status and the function that raised it."""

import re
from functools import lru_cache

from msgspec import Struct

from strop_processors.patterns.headline import headline
from strop_processors.patterns.tokens import VALUE, wording

Words = tuple[str, ...]

# With what follows, so that a unit or the rest of an id goes too; but not the end of a name such as Http2Error.
_NUMBER = re.compile(r"([0-9](?:[0-9A-Za-z]*+(?<!Error)(?<!Exception)(?:-[0-9a-f]{4,12}\b)*+)?)")
_STATUSES = frozenset(map(str, (*range(400, 419), *range(421, 432), 451, 499, *range(500, 512), *range(520, 531))))
# A shell's codes for a time-out, a command that cannot run, and death by a signal.
_EXIT_CODES = frozenset(("124", "126", "127", "134", "137", "139", "143"))
_GAP = r"['\"]?[ :=(\[]{1,3}['\"]?"
# Where a number may be an exit code or an HTTP status. It searches a shape, in which every number is 0.
_STATUS_PLACE = re.compile(
    rf"(?P<exit>(?i:exit(?:ed)?(?: with)?(?:[ _]?code| status)?){_GAP}0\b)"
    rf"|(?:(?i:status|code|http)|HTTP/0(?:\.0)?){_GAP}0(?![\w-]|\.0)"
    rf"|(?:^\W?|(?i:error|exception|failed|returned|response|answered|replied|received|got|with){_GAP})"
    r"0(?![\w-]|[.:,]0| (?!from|for|on|after|while|when|and|status|error|response)[a-z])"
    r"|\b0(?= \(?(?:Client|Server|Bad|Unauth|Forbid|Not |Too |Internal|Service|Gateway))"
)


class Reading(Struct, gc=False):
    # What messages of one wording share.
    key: str
    words: Words
    message: str
    status: str
    # The function that raised it, or the tool.
    origin: str


@lru_cache(maxsize=8192)
def _read_shape(shape: str) -> tuple[Words, str, tuple[tuple[int, frozenset[str]], ...]]:
    """Messages that differ only in numbers have one shape, which is read once. No result depends on the cache."""
    words = wording(shape)
    statuses = tuple(
        (2 * shape.count("0", 0, place.end()) - 1, _EXIT_CODES if place["exit"] else _STATUSES)
        for place in (_STATUS_PLACE.finditer(shape) if "0" in shape else ())
    )
    return words, "" if words in ((), (VALUE,)) else " ".join(words), statuses


def read(text: str, tool: str | None = None) -> Reading:
    """`tool` is given for the error of a step.

    >>> reading = read("Job 17 got HTTP 429")
    >>> reading.words, reading.status
    (('Job', '*', 'got', 'HTTP', '*'), '429')
    """
    message, origin = headline(text)
    parts = _NUMBER.split(message)
    words, key, statuses = _read_shape("0".join(parts[::2]))
    status = ""
    for place, known in statuses:
        if parts[place] in known:
            status = parts[place]
            break
    if not key:
        # With no words to go by, such as a bare error code, only the same text is the same error.
        key = message
    if tool is not None:
        origin, key = tool, f"{key}\n{status}\nstep {tool}"
    elif status or origin:
        key = f"{key}\n{status}\n{origin if origin.isalpha() else _NUMBER.sub('0', origin)}"
    return Reading(key, words, message, status, origin)
