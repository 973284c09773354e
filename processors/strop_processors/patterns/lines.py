"""Finds the message among lines of text."""

import re

MAX_MESSAGE = 400
MAX_LINES = 40

_EXCEPTION_LINE = re.compile(r"[\w.$]{0,200}(?:Error|Exception)(?::|$)")
_COMPLAINT = re.compile(r"error|fail|fatal|panic|cannot|denied|timed out|not found", re.IGNORECASE)


def sentence_at(text: str, start: int) -> str:
    """The line at `start`; one that only introduces what follows is joined to it."""
    line, _, rest = text[start : start + MAX_MESSAGE].partition("\n")
    line = line.rstrip()
    return " ".join((line, *rest.split())) if line.endswith((":", "{", "[", "(")) else line


def main_line(text: str) -> str:
    """Of unstructured lines: from the first that names an exception, else that complains, else from the first."""
    lines = text.split("\n", MAX_LINES)
    if len(lines) > MAX_LINES:
        lines[-1:] = lines[-1].rsplit("\n", MAX_LINES)[-MAX_LINES:]
    # pytest puts "E " before the error, and Python puts "|" before the members of an exception group.
    lines = [kept for line in lines if (kept := line[:MAX_MESSAGE].removeprefix("E ").strip(" |\t\r"))]
    for is_main in (_EXCEPTION_LINE.match, _COMPLAINT.search):
        for n, line in enumerate(lines):
            if is_main(line):
                return sentence_at("\n".join(lines[n : n + 8]), 0)
    return sentence_at("\n".join(lines[:8]), 0)
