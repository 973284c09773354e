"""The `testcase` elements of a JUnit report, one at a time, as they are written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from xml.parsers import expat

from strop.importers.input_file import OtherKindOfFile, Unreadable
from strop_schemas import limits

FAILURES = ("failure", "error")
# Surefire's failed attempts: before the one that passed, and after the first of a test that never did.
FLAKY_FAILURES = ("flakyFailure", "flakyError")
RERUN_FAILURES = ("rerunFailure", "rerunError")

_RESULTS = frozenset(("skipped", *FAILURES, *FLAKY_FAILURES, *RERUN_FAILURES))
_MOST_RESULTS = 1_000
# Of a failure's text, this much of each end is held: ample to redact first and cut afterwards.
_KEPT_CHARS = 4 * limits.ERROR_CHARS

# XML allows none of these, not even as references, but reporters copy them from a terminal's output.
_CONTROL_BYTES = bytes([*range(9), 11, 12, *range(14, 32)])
_COLOUR = rb"(?:\[[0-9;]{0,40}[A-Za-z])?"
_RAW_ESCAPE = re.compile(rb"\x1b" + _COLOUR)
_CONTROL_REFERENCE = re.compile(
    rb"&#(?:(?:0*27|x0*1b);" + _COLOUR + rb"|(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]));)", re.I
)
_UNFINISHED = re.compile(rb"(?:\x1b|&[#\w]*;?)(?:\[[0-9;]*)?\Z")
_LONGEST_ESCAPE = 60


@dataclass(slots=True, eq=False)
class Suite:
    """A `testsuite`, or the root. Its counts take in the suites within it, and are final once the report is read."""

    attributes: dict[str, str]
    parent: "Suite | None"
    is_go: bool = False
    cases: int = 0
    # Elements of any sort that show a failure.
    failures: int = 0

    def lineage(self) -> "list[Suite]":
        """From the root down to itself."""
        return [*self.parent.lineage(), self] if self.parent else [self]


@dataclass(slots=True)
class Result:
    """A child of a `testcase` that says how an attempt ended."""

    tag: str
    attributes: dict[str, str]
    text: str = ""


@dataclass(slots=True)
class Case:
    suite: Suite
    attributes: dict[str, str]
    results: list[Result] = field(default_factory=list)
    # What a failed CTest test printed, which is all that its report says of the failure.
    output: Result | None = None


@dataclass(slots=True)
class Outline:
    """What a report holds beside its cases."""

    suites: list[Suite] = field(default_factory=list)
    # Failures that belong to no case.
    stray: list[Result] = field(default_factory=list)
    # Node's totals, which it writes as comments such as `fail 2`.
    totals: dict[str, int] = field(default_factory=dict)


class _Parser:
    """Keeps no tree and no captured output, so a report's size does not matter."""

    def __init__(self, outline: Outline, encoding: str | None) -> None:
        self.finished: list[Case] = []
        self._outline = outline
        self._tags: list[str] = []
        self._suites: list[Suite] = []
        self._bytes_fed = 0
        self._case: Case | None = None
        self._result: Result | None = None
        self._expat = expat.ParserCreate(encoding)
        self._expat.buffer_text = True
        self._expat.StartDoctypeDeclHandler = self._refuse_definitions
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._text
        self._expat.CommentHandler = self._comment

    def feed(self, data: bytes, is_last: bool = False) -> None:
        try:
            self._expat.Parse(data, is_last)
        except expat.ExpatError as error:
            advice = "it is cut off" if is_last else "is it damaged, or in need of --encoding?"
            raise Unreadable(f"not well-formed XML ({error}): {advice}") from None
        except (LookupError, ValueError) as error:
            raise Unreadable(f"its declared encoding needs --encoding: {error}") from None
        self._bytes_fed += len(data)
        if self._bytes_fed - self._expat.CurrentByteIndex > limits.DOCUMENT_BYTES:
            raise self._refusal(f"an XML tag is longer than {limits.DOCUMENT_BYTES:,} bytes")

    def _refusal(self, cause: str) -> Unreadable:
        return Unreadable(f"line {self._expat.CurrentLineNumber}: {cause}")

    def _refuse_definitions(self, _name: str, _system: str | None, _public: str | None, has_subset: int) -> None:
        # Only here can entities be defined, since Expat loads no outside DTD.
        if has_subset:
            raise self._refusal("its DOCTYPE may define XML entities, which are never expanded: remove it")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self._tags and tag not in ("testsuites", "testsuite"):
            raise OtherKindOfFile(f"not a JUnit report: its root is <{tag[:80]}>, not <testsuites> or <testsuite>")
        if len(self._tags) >= limits.NESTING:
            raise self._refusal(f"XML elements are nested more than {limits.NESTING} deep")
        if tag == "testcase":
            self._case = Case(self._suites[-1], attributes)
            self._suites[-1].cases += 1
        elif tag in ("testsuite", "testsuites"):
            parent = self._suites[-1] if self._suites else None
            if parent and "timestamp" in parent.attributes:
                attributes.setdefault("timestamp", parent.attributes["timestamp"])
            self._suites.append(Suite(attributes, parent))
            self._outline.suites.append(self._suites[-1])
        elif tag == "property" and attributes.get("name") == "go.version":
            self._suites[-1].is_go = True
        elif tag in _RESULTS and self._tags[-1] in ("testcase", "testsuite", "testsuites"):
            self._start_result(Result(tag, attributes))
        elif tag == "system-out" and self._case and self._case.attributes.get("status") == "fail":
            self._result = self._case.output = Result(tag, attributes)
        self._tags.append(tag)

    def _start_result(self, result: Result) -> None:
        results = self._case.results if self._case else self._outline.stray if result.tag in FAILURES else []
        if len(results) >= _MOST_RESULTS:
            raise self._refusal(f"more than {_MOST_RESULTS:,} failures belong to one testcase, or to none")
        results.append(result)
        self._result = result
        self._suites[-1].failures += result.tag != "skipped"

    def _text(self, text: str) -> None:
        if (result := self._result) and (result.tag == "system-out" or not self._tags[-1].startswith("system-")):
            result.text += text
            if len(result.text) > 2 * _KEPT_CHARS:
                result.text = result.text[:_KEPT_CHARS] + result.text[-_KEPT_CHARS:]

    def _comment(self, text: str) -> None:
        if total := re.fullmatch(r" (fail|cancelled) (\d{1,9}) ", text):
            self._outline.totals[total[1]] = int(total[2])

    def _end(self, _: str) -> None:
        tag = self._tags.pop()
        if tag == "testcase" and self._case:
            self.finished.append(self._case)
            self._case = self._result = None
        elif tag in ("testsuite", "testsuites"):
            suite = self._suites.pop()
            if suite.parent:
                suite.parent.cases += suite.cases
                suite.parent.failures += suite.failures
        elif self._result and tag == self._result.tag:
            self._result = None


def _without_control_codes(chunks: Iterable[bytes]) -> Iterator[bytes]:
    def cleaned(text: bytes) -> bytes:
        text = _RAW_ESCAPE.sub(b"", text).translate(None, _CONTROL_BYTES)
        return _CONTROL_REFERENCE.sub(b"", text) if b"&#" in text else text

    rest = b""
    for chunk in chunks:
        chunk = rest + chunk
        unfinished = _UNFINISHED.search(chunk, max(0, len(chunk) - _LONGEST_ESCAPE))
        end = unfinished.start() if unfinished else len(chunk)
        rest = chunk[end:]
        yield cleaned(chunk[:end])
    yield cleaned(rest)


def read_cases(chunks: Iterable[bytes], outline: Outline, encoding: str | None = None) -> Iterator[Case]:
    """Fills in `outline` as it goes. `encoding` overrides the one that the report declares. Raises Unreadable."""
    parser = _Parser(outline, encoding)
    for chunk in _without_control_codes(chunks):
        parser.feed(chunk)
        yield from parser.finished
        parser.finished.clear()
    parser.feed(b"", is_last=True)
    yield from parser.finished
