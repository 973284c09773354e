"""What the fold and the build gate must agree on: where a test ran, and whether two of its failures are the same."""

import re
from collections.abc import Mapping
from functools import lru_cache

from xxhash import xxh3_64_hexdigest

from strop_schemas.run import BUILD_KEY

BRANCH_KEY, JOB_KEY = "branch", "job"
# Names one execution of a suite, as `SUITE/ID`. A test's runs with one value are its attempts. SUITE is the same
# whenever the same tests run.
REPORT_KEY = "report"
# A test has a history for each combination of these, since one that always fails on one platform is not flaky.
JOB_KEYS = (JOB_KEY, "os", "platform", "browser")
# Their values are ids, which explain no failure.
ID_KEYS = (BUILD_KEY, REPORT_KEY)

_LINES_AT_EACH_END = 20
_STACK_FRAME = re.compile(r'\s*(?:at |File "|# |\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT} |\d+: |\.\.\. )')
# Digits stay, other parts of words become letters, and the rest spaces. Several times quicker than a regex for words.
_AS_WORDS = bytes(
    byte if chr(byte).isalnum() and byte < 128 else ord("g") + byte % 20 if byte >= 128 or byte == ord("_") else 32
    for byte in range(256)
)
_STATUSES = frozenset(str(status).encode() for status in (*range(400, 410), 422, 429, *range(500, 505), 529))
# A number that is no part of a position, a time or a longer number.
_STATUS = re.compile(rb"(?<![\w.:,/-])(?<!line )\d{3}\b(?![.:,-]\d| ?m?s\b)")
# What a test expects tells its assertions apart, and stays the same from run to run.
_EXPECTING = frozenset((b"expected", b"Expected", b"want"))
_EXPECTED = re.compile(rb"(?:xpected|want):? ?<?(\d{1,4})\b")
_VARIES = re.compile(rb"tmp|[a-f]{4,}$|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec)$")


def job_of(context: Mapping[str, str] | None) -> str:
    """Empty if the context names none."""
    return " ".join(context[key] for key in JOB_KEYS if key in context) if context else ""


def signature_of(error: str | None) -> str:
    """A hash of an error's words, without stack frames and whatever differs from one run to the next.

    It needs no store, unlike a pattern, and is stricter: errors with any other word are different failures.

    >>> signature_of("Timeout after 30s in /tmp/tmpx_ab") == signature_of("Timeout after 31s in /tmp/tmpqq")
    True
    >>> signature_of("got status 503") == signature_of("got status 404")
    False
    """
    text = error or ""
    if "\n" in text:
        lines = text.splitlines()
        del lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END]
        text = " ".join(line for line in lines if not _STACK_FRAME.match(line))
    raw = text.encode(errors="replace")
    tokens = raw.translate(_AS_WORDS).split()
    statuses = () if _STATUSES.isdisjoint(tokens) else _STATUSES.intersection(_STATUS.findall(raw))
    expected = () if _EXPECTING.isdisjoint(tokens) else [b"=" + number for number in _EXPECTED.findall(raw)]
    return _hash_of(frozenset((*filter(bytes.isalpha, tokens), *statuses, *expected)))


@lru_cache(maxsize=1024)
def _hash_of(words: frozenset[bytes]) -> str:
    return xxh3_64_hexdigest(b" ".join(sorted(word for word in words if not _VARIES.match(word))))
