"""Stack traces of Java, Kotlin and Scala: `at a.b.Class.method(File.java:1)`."""

import re
from itertools import islice

from strop_processors.patterns.lines import MAX_LINES, main_line

_CAUSE = "\nCaused by: "
_FRAME = re.compile(r"\n[ \t]++at ([^\s(]{1,300}+)\([^\n]*")
_RUNTIME = ("java.", "javax.", "jdk.", "sun.", "kotlin.", "kotlinx.", "scala.")
_TEST_TOOLS = ("junit.", "org.junit.", "org.testng.", "org.assertj.", "org.hamcrest.", "org.opentest4j.")


def read(text: str) -> tuple[str, str] | None:
    """The root cause, since wrappers all look alike, and its first frame outside runtimes and test tools."""
    start = text.rfind(_CAUSE)
    start = start + len(_CAUSE) if start >= 0 else 0
    first = _FRAME.search(text, start)
    if not (start or first):
        return None
    names = (frame[1] for frame in islice(_FRAME.finditer(text, start), MAX_LINES))
    own = next((name for name in names if not name.startswith(_RUNTIME + _TEST_TOOLS)), "")
    return main_line(text[start : first.start() if first else None]), ".".join(own.rpartition("/")[2].split(".")[-2:])
