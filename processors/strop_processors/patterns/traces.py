"""Reduces a stack trace, or any long error text, to the line that says what went wrong and the place it came from."""

import re

import msgspec

MAX_MESSAGE = 400
_MAX_LINES = 40

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,30}m")
# Further fields may follow, unless they hold a status.
_WRAPPED = re.compile(r'\{"(?:error|message|detail)": ?"((?:[^"\\]++|\\.)++)(?:"(?!.*(?:status|code)).*|\\)?\s*')
_PYTHON_FRAME = '  File "'
_UNINDENTED = re.compile(r"\n(?=\S)")
# Java: `at a.b.Class.method(File.java:1)`. V8: `at async Class.method (file.js:1:2)`, or only the location.
_AT_FRAME = re.compile(r"\n[ \t]++at (?:async |new )?([^\n]{1,300})")
_JAVA_RUNTIME = ("java.", "javax.", "jdk.", "sun.", "kotlin.", "scala.")
_TEST_TOOLS = ("junit.", "org.junit.", "org.testng.", "org.assertj.", "org.hamcrest.", "org.opentest4j.")
_NOT_THE_USERS = _JAVA_RUNTIME + _TEST_TOOLS
_NODE_LIBRARIES = ("node_modules", "node:", "(internal/", "<anonymous>", "(native)")
# Firefox and Safari: `method@https://host/file.js:1:2`.
_BROWSER_FRAME = re.compile(r"\n[ \t]*+([\w$.]{0,80}+)[/<]{0,8}+@[^\s]{1,300}:\d+$", re.MULTILINE)
_EXCEPTION_LINE = re.compile(r"[\w.$]{0,200}(?:Error|Exception)(?::|$)")
_COMPLAINT = re.compile(r"error|fail|fatal|panic|cannot|denied|timed out|not found", re.IGNORECASE)


def headline(text: str) -> tuple[str, str]:
    r"""The message of an error, and the function that raised it ("" without a trace).

    >>> headline('Traceback (most recent call last):\n  File "a.py", line 9, in plan\n    step()\nKeyError: 3')
    ('KeyError: 3', 'plan')
    """
    if text[0:1] == "{":
        text = _unwrapped(text)
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    if "\n" not in text:
        return text[:MAX_MESSAGE], ""
    message, origin = _python(text) or _java_or_node(text) or _browser(text) or (_telling_lines(text), "")
    return message[:MAX_MESSAGE], origin[:100]


def _unwrapped(text: str) -> str:
    """Tools often answer `{"error": "..."}`, with a whole trace escaped inside, and often cut short."""
    wrapped = _WRAPPED.fullmatch(text)
    try:
        return msgspec.json.decode(f'"{wrapped[1]}"', type=str) if wrapped else text
    except (msgspec.DecodeError, UnicodeError):
        return text


def _python(text: str) -> tuple[str, str] | None:
    """The last exception of a chain: the one that ended the run."""
    frame = text.rfind(_PYTHON_FRAME)
    if frame < 0 or (end := text.find("\n", frame)) < 0:
        return None
    function = _python_function(text, frame)
    if found := _UNINDENTED.search(text, end):
        return _first_sentence(text, found.end()), function
    # An exception group is indented throughout, and a trace that was cut short has its message elsewhere.
    return _telling_lines(text), function


def _python_function(text: str, last_frame: int) -> str:
    """The innermost function outside libraries, or else the innermost of all."""
    frame, innermost = last_frame, ""
    for _depth in range(_MAX_LINES):
        file, _, function = text[frame : text.find("\n", frame)].partition(", in ")
        if function and "-packages" not in file and "/lib/python" not in file and "\\Lib\\" not in file:
            return function.strip()
        innermost = innermost or function.strip()
        if (frame := text.rfind(_PYTHON_FRAME, 0, frame)) < 0:
            break
    return innermost


def _java_or_node(text: str) -> tuple[str, str] | None:
    """The root cause, since wrappers all look alike, and its first frame outside runtimes and test tools."""
    start = text.rfind("\nCaused by: ")
    start = start + len("\nCaused by: ") if start >= 0 else 0
    frame = _AT_FRAME.search(text, start)
    if not (start or (frame and frame[1].rstrip()[-1:] in ")0123456789{")):
        return None
    message = _telling_lines(text[start : frame.start() if frame else None])
    for _ in range(_MAX_LINES):
        if frame is None:
            break
        if origin := _function_of(frame[1]):
            return message, origin
        frame = _AT_FRAME.search(text, frame.end())
    return message, ""


def _function_of(frame: str) -> str:
    name, bracket, _ = frame.partition("(")
    if not bracket or name.startswith(_NOT_THE_USERS) or any(part in frame for part in _NODE_LIBRARIES):
        return ""
    return ".".join(name.strip().rpartition("/")[2].split(".")[-2:])


def _browser(text: str) -> tuple[str, str] | None:
    frame = _BROWSER_FRAME.search(text) if "@" in text else None
    return (_telling_lines(text[: frame.start()]), frame[1]) if frame else None


def _first_sentence(text: str, start: int) -> str:
    """The line at `start`; one that only introduces what follows is joined to it."""
    line, _, rest = text[start : start + MAX_MESSAGE].partition("\n")
    line = line.rstrip()
    return " ".join((line, *rest.split())) if line.endswith((":", "{", "[", "(")) else line


def _telling_lines(text: str) -> str:
    """Of unstructured lines: from the first that names an exception, else that complains, else from the first."""
    lines = text.split("\n", _MAX_LINES)
    if len(lines) > _MAX_LINES:
        lines[-1:] = lines[-1].rsplit("\n", _MAX_LINES)[-_MAX_LINES:]
    # pytest puts "E " before the error, and Python puts "|" before the members of an exception group.
    lines = [kept for line in lines if (kept := line[:MAX_MESSAGE].removeprefix("E ").strip(" |\t\r"))]
    for telling in (_EXCEPTION_LINE.match, _COMPLAINT.search):
        for n, line in enumerate(lines):
            if telling(line):
                return _first_sentence("\n".join(lines[n : n + 8]), 0)
    return _first_sentence("\n".join(lines[:8]), 0)
