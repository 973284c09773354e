"""Traces of Node and Chrome (`at async Class.method (file.js:1:2)`), Firefox and Safari (`method@file.js:1:2`)."""

import re
from itertools import islice

from strop_processors.patterns.lines import MAX_LINES, main_line

_V8_FRAME = re.compile(r"\n[ \t]++at (?:async |new )?([^\n]{1,300})")
_BROWSER_FRAME = re.compile(r"\n[ \t]*+([\w$.]{0,80}+)[/<]{0,8}+@[^\s]{1,300}:\d+$", re.MULTILINE)
_LIBRARIES = ("node_modules", "node:", "(internal/", "<anonymous>", "(native)")
# Node prints an error's cause, and the members of an AggregateError, inside it.
_INNER = re.compile(r"\n *+\[(?:cause\]: |errors\]: \[\n *+)(?=\w{0,80}Error\b)")


def read(text: str) -> tuple[str, str] | None:
    start = max((inner.end() for inner in _INNER.finditer(text)), default=0) if "]: " in text else 0
    first = _V8_FRAME.search(text, start)
    if first and first[1].rstrip()[-1:] in ")0123456789{":
        frames = islice(_V8_FRAME.finditer(text, start), MAX_LINES)
        return main_line(text[start : first.start()]), next(filter(None, (_function(it[1]) for it in frames)), "")
    frame = _BROWSER_FRAME.search(text) if "@" in text else None
    return (main_line(text[: frame.start()]), frame[1]) if frame else None


def _function(frame: str) -> str:
    name, bracket, _ = frame.partition("(")
    if not bracket or any(part in frame for part in _LIBRARIES):
        return ""
    return ".".join(name.strip().rpartition("/")[2].split(".")[-2:])
