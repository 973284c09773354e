"""Reduces a stack trace, or any long error text, to the line that says what went wrong and the place it came from."""

import re

import msgspec

from strop_processors.patterns.languages import READERS
from strop_processors.patterns.lines import MAX_MESSAGE, main_line

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,30}m")
# Further fields may follow, unless they hold a status.
_IN_JSON = re.compile(r'\{"(?:error|message|detail)": ?"((?:[^"\\]++|\\.)++)(?:"(?!.*(?:status|code)).*|\\)?\s*')
_PYDANTIC = re.compile(r" validation errors? for (\S{1,100})[^\n]*\n(?:[E |]*+(\S[^\n]{0,200})\n)?[E |]++([^\n]+)")
_PYDANTIC_DETAILS = re.compile(r" [\[(]type=.*")
# Openings that are the same whatever went wrong: a hint, the opening, and what is kept of the message.
_OPENINGS = [
    (hint, re.compile(opening, re.DOTALL), kept)
    for hint, opening, kept in (
        (
            "An error occurred (",
            r".*?An error occurred \((\w+)\) when calling the \w+ operation[^:]*(?:: \d+\))?: ",
            r"\1: ",
        ),
        ("One or more errors", r".*?One or more errors occurred\. \((.+?)\)(?: \(.*|\s*)$", r"\1"),
        ("ExceptionGroup(", r".*ExceptionGroup\('[^']*', \[(.+?\))(?:, \w+\(.*|[\])]*)$", r"\1"),
    )
]


def headline(text: str) -> tuple[str, str]:
    r"""The message of an error, and the function that raised it ("" without a trace).

    >>> headline('Traceback (most recent call last):\n  File "a.py", line 9, in plan\n    step()\nKeyError: 3')
    ('KeyError: 3', 'plan')
    """
    if text[0:1] == "{":
        text = _unwrapped(text)
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    is_trace = "\n" in text or "panicked at " in text or "---> " in text
    message, origin = _of_trace(text) if is_trace else (text, "")
    message = message[:MAX_MESSAGE]
    for hint, opening, kept in _OPENINGS:
        if hint in message and (found := opening.match(message)):
            message = found.expand(kept) + message[found.end() :]
    return message, origin[:100]


def _of_trace(text: str) -> tuple[str, str]:
    for read in READERS:
        if found := read(text):
            break
    else:
        found = main_line(text), ""
    # pydantic's first line only counts the faults. The first fault stands for them, with its field as the origin.
    if " validation error" in found[0] and (fault := _PYDANTIC.search(text, max(0, text.rfind(found[0][:80])))):
        model, field, message = fault.groups()
        return f"ValidationError: {_PYDANTIC_DETAILS.sub('', message)}", f"{model}.{field.strip()}" if field else model
    return found


def _unwrapped(text: str) -> str:
    """Tools often answer `{"error": "..."}`, with a whole trace escaped inside, and often cut short."""
    wrapped = _IN_JSON.fullmatch(text)
    try:
        return msgspec.json.decode(f'"{wrapped[1]}"', type=str) if wrapped else text
    except (msgspec.DecodeError, UnicodeError):
        return text
