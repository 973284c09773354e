"""The `testcase` elements of a JUnit report, one at a time, as they are written."""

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


@dataclass(slots=True)
class Suite:
    number: int
    attributes: dict[str, str]
    root_attributes: dict[str, str]
    is_go: bool = False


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


class _Parser:
    """Keeps no tree and no captured output, so a report's size does not matter."""

    def __init__(self, encoding: str | None) -> None:
        self.finished: list[Case] = []
        self._tags: list[str] = []
        self._suites: list[Suite] = []
        self._suite_count = self._bytes_fed = 0
        self._case: Case | None = None
        self._result: Result | None = None
        self._expat = expat.ParserCreate(encoding)
        self._expat.buffer_text = True
        self._expat.StartDoctypeDeclHandler = self._refuse_definitions
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._text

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
        if not self._tags:
            if tag not in ("testsuites", "testsuite"):
                raise OtherKindOfFile(f"not a JUnit report: its root is <{tag[:80]}>, not <testsuites> or <testsuite>")
            self._suites.append(Suite(0, attributes, attributes))
        elif len(self._tags) >= limits.NESTING:
            raise self._refusal(f"XML elements are nested more than {limits.NESTING} deep")
        if tag == "testcase":
            self._case = Case(self._suites[-1], attributes)
        elif tag == "testsuite":
            self._suite_count += 1
            parent = self._suites[-1]
            inherited = {name: parent.attributes[name] for name in ("timestamp",) if name in parent.attributes}
            self._suites.append(Suite(self._suite_count, inherited | attributes, parent.root_attributes))
        elif tag == "property" and attributes.get("name") == "go.version":
            self._suites[-1].is_go = True
        elif tag in _RESULTS and self._case and self._tags[-1] == "testcase":
            if len(self._case.results) >= _MOST_RESULTS:
                raise self._refusal(f"a testcase has more than {_MOST_RESULTS:,} failures")
            self._result = Result(tag, attributes)
            self._case.results.append(self._result)
        self._tags.append(tag)

    def _text(self, text: str) -> None:
        if (result := self._result) and self._tags[-1] not in ("system-out", "system-err"):
            result.text += text
            if len(result.text) > 2 * _KEPT_CHARS:
                result.text = result.text[:_KEPT_CHARS] + result.text[-_KEPT_CHARS:]

    def _end(self, _: str) -> None:
        tag = self._tags.pop()
        if tag == "testcase" and self._case:
            self.finished.append(self._case)
            self._case = self._result = None
        elif tag == "testsuite":
            self._suites.pop()
        elif tag in _RESULTS:
            self._result = None


def read_cases(chunks: Iterable[bytes], encoding: str | None = None) -> Iterator[Case]:
    """`encoding` overrides the one that the report declares. Raises Unreadable."""
    parser = _Parser(encoding)
    for chunk in chunks:
        parser.feed(chunk)
        yield from parser.finished
        parser.finished.clear()
    parser.feed(b"", is_last=True)
    yield from parser.finished
