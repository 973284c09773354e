""".NET's exceptions: `Outer: text ---> Inner: text`, then the inner one's frames, `at A.B.Method() in A.cs:line 1`."""

import re
from itertools import islice

from strop_processors.patterns.lines import MAX_LINES, main_line

_INNER = re.compile(r"---> (?=[\w.`+]{1,200}Exception\b)")
_FRAME = re.compile(r"\n *+at ([^\s(]{1,300}+)\(")
# The compiler's names for asynchronous methods and lambdas hold the method's own between angle brackets.
_GENERATED = re.compile(r"(?:<>\w*\.)?<+(\w+)>.*|[`\[].*?(?=\.|$)")
_NOT_THE_USERS = ("System.", "Microsoft.", "Xunit.", "NUnit.", "FluentAssertions.")


def read(text: str) -> tuple[str, str] | None:
    """The innermost exception of the first chain, and its first frame outside the runtime and test tools."""
    if "---> " not in text and ".cs:line " not in text and "\n   at System." not in text:
        return None
    first = _FRAME.search(text)
    heading = text[: first.start() if first else None]
    start = max((inner.end() for inner in _INNER.finditer(heading)), default=0)
    if not (start or first):
        return None
    names = (frame[1] for frame in islice(_FRAME.finditer(text), MAX_LINES))
    own = next((name for name in names if not name.startswith(_NOT_THE_USERS)), "")
    return main_line(heading[start:]), ".".join(_GENERATED.sub(r"\1", own).split(".")[-2:])
