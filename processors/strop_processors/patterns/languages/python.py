"""Python's tracebacks, with their chains and exception groups."""

import re

from strop_processors.patterns.lines import MAX_LINES, main_line, sentence_at

_FRAME = '  File "'
_UNINDENTED = re.compile(r"\n(?=\S)")
_FIRST_MEMBER = "+-+---------------- 1 "
_MEMBER = re.compile(r"\n[ +-]{0,60}\+-{16} (?:\d+|\.\.\.) -{16}")
_MARGIN = re.compile(r"^ *(?:\| ?|\+-+$)", re.MULTILINE)
_CAUSE = "\nThe above exception was the direct cause"
# What retry libraries raise in the end says only that they gave up.
_GAVE_UP = re.compile(r"[\w.]*RetryError: RetryError\[")


def read(text: str) -> tuple[str, str] | None:
    """The last exception of a chain: the one that ended the run."""
    if (members := text.rfind("\n  " + _FIRST_MEMBER)) >= 0 and text.rstrip().endswith("-" * 16):
        return _member(text[members:])
    frame = text.rfind(_FRAME)
    if frame < 0 or (end := text.find("\n", frame)) < 0:
        return None
    function = _function(text, frame)
    if not (found := _UNINDENTED.search(text, end)):
        # A trace that was cut short has its message elsewhere.
        return main_line(text), function
    if _GAVE_UP.match(text, found.end()) and (cause := text.find(_CAUSE)) > 0:
        return read(text[:cause]) or (main_line(text[:cause]), function)
    return sentence_at(text, found.end()), function


def _member(members: str) -> tuple[str, str]:
    """One of an exception group's innermost members: the same whichever order they failed in."""
    blocks = [_MARGIN.sub("", block) for block in _MEMBER.split(members, MAX_LINES)[1:]]
    errors = [read(block) or (main_line(block), "") for block in blocks]
    return min(errors, key=lambda it: (_says_nothing(it[0]), it), default=(main_line(members), ""))


def _says_nothing(message: str) -> bool:
    return "ExceptionGroup" in message or "CancelledError" in message or message.startswith("and ")


def _function(text: str, last_frame: int) -> str:
    """The innermost function outside libraries, or else the innermost of all."""
    frame, innermost = last_frame, ""
    for _depth in range(MAX_LINES):
        file, _, function = text[frame : text.find("\n", frame)].partition(", in ")
        if function and "-packages" not in file and "/lib/python" not in file and "\\Lib\\" not in file:
            return function.strip()
        innermost = innermost or function.strip()
        if (frame := text.rfind(_FRAME, 0, frame)) < 0:
            break
    return innermost
