"""Tells the words of a message from its values: numbers, ids, paths, addresses, and whatever is quoted or bracketed."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from strop_processors.patterns.categories import OTHER, categorise, is_error_type

VALUE = "*"
MAX_TOKENS = 40

_LETTER = r"0-9A-Za-z_\u00c0-\u1fff"
_INNER = r"[^()\[\]{}]"
_NESTED = rf"(?:{_INNER}++|[(\[{{](?:{_INNER}++|[(\[{{](?:{_INNER}++|[(\[{{]{_INNER}*+[)\]}}])*+[)\]}}])*+[)\]}}])*+"
_TOKEN = re.compile(
    "|".join(
        (
            r"(?P<url>[a-z]{2,12}+://[^\s'\"<>()\[\]]*+)",
            rf"(?P<bare>(?:[{_LETTER}/\\~$@%]|-(?=\d))"
            rf"(?:[{_LETTER}/\\~$@%#+|-]++|[.:](?=[/\\])|[.'](?=[{_LETTER}]))*+)",
            # A quote closes only at the end of a word, so that it may hold apostrophes.
            r"(?P<quoted>'(?:[^']++|'(?=\w))*+'|\"(?:[^\"\\]++|\\.)*+\"|`[^`]*+`"
            r"|\u2018[^\u2019]*+\u2019|\u201c[^\u201d]*+\u201d)",
            rf"(?P<bracketed>[(\[{{]{_NESTED}[)\]}}]|<(?! )(?:[^<>]++|<[^<>]*+>)*+>)",
            # Only the start of a long message is read, which may cut off the end of a value.
            r"(?P<unclosed>(?<![^ =:])['\"`(\[{].{20,}+)",
            r"(?P<unspaced>[\u3040-\u9fff\uac00-\ud7af]++)",
        )
    )
)
_EXCEPTION = re.compile(r"[A-Z]\w*(?:Error|Exception|Failure|Timeout|Interrupt|Exit|Warning)")
_VALUE_LIKE = re.compile(r"[0-9/\\@~]|^[a-f]{6,}$|^[a-z-]+\.[a-z]+$|\..*\.|^tmp[a-z_]{8}$|(?:[a-z]{1,2}[A-Z]{1,3}){3}")
_LITERAL = re.compile(
    r"true|false|null|nil|nan|undefined|True|False|None|NULL|TRUE|FALSE|NaN"
    r"|Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec|UTC|GMT"
)
_UNIT = re.compile(r"[kmgt]?i?b|[num]?s|h|[ap]m|(?:byte|sec|(?:milli)?second|min|minute|hour|day)s?", re.IGNORECASE)
# Brackets, and the values of these fields, hold the error itself and not something that it is about.
_NAMES_AN_ERROR = re.compile(
    r"Error\b|Exception\b|Errno|\b[Ee]rror['\"]?[:=]|(?:message|detail|reason)['\"]|^.[A-Z]{2,30}(?:_[A-Z]{2,30})+.$"
    r"|\b(?:[Ss]tatus|status_code|HTTP|[Cc]ode)['\"]?[ :=]{1,3}\d"
)
_MESSAGE_FIELD = re.compile(
    r"(?:\b(?:error|err|message|msg|detail|reason|cause)(?:['\"] ?: ?|=)"
    r"|\b(?:type|code|status)['\"]: ?|(?:Error|Exception)\()$"
)
_AFTER_FAILURE = re.compile(r"\b(?:[Ff]ailed|[Ff]ailure|[Ee]rror|with|reason):? $")
_MAX_DEPTH = 4


@lru_cache(maxsize=8192)
def _word(token: str) -> str:
    """A bare token as a word of the wording, or VALUE."""
    name = token.rpartition(".")[2]
    if _EXCEPTION.fullmatch(name) or (name != token and is_error_type(name)):
        return name
    return VALUE if _LITERAL.fullmatch(token) or _VALUE_LIKE.search(token) else token


@lru_cache(maxsize=8192)
def is_exception(word: str) -> bool:
    return _EXCEPTION.fullmatch(word) is not None


def scan(message: str, start: int = 0, end: int | None = None, depth: int = 0) -> Iterator[tuple[str, int, int]]:
    """Each token with its span: a word, VALUE, or "" for a value that the same error may well lack."""
    after_value, value_end = False, -1
    end = len(message) if end is None else end
    for found in _TOKEN.finditer(message, start, end):
        token, kind = found[0], found.lastgroup
        left, right = found.span()
        if kind == "bare":
            token = _word(token)
            if message[left - 1 : left] == "=":
                token = token if token != VALUE and _is_message_field(message, left) else ""
            elif after_value and _UNIT.fullmatch(token):
                token = VALUE
        elif kind == "url":
            token = VALUE
        elif kind != "unspaced":
            inside = left + 1, right - (kind != "unclosed")
            if depth < _MAX_DEPTH and _holds_wording(message, token, left, right, depth):
                yield from scan(message, *inside, depth + 1)
                after_value = False
                continue
            token = "" if token[0] == "(" or left == value_end or message[left - 1 : left] == "=" else VALUE
            if message[left] != "<":
                left, right = inside
        after_value = token == VALUE
        if after_value or not token:
            value_end = found.end()
        yield token, left, right


def _is_message_field(message: str, left: int) -> bool:
    return _MESSAGE_FIELD.search(message, max(0, left - 12), left) is not None


def _holds_wording(message: str, enclosed: str, left: int, right: int, depth: int) -> bool:
    if len(enclosed) == len(message):
        return True
    if (
        _AFTER_FAILURE.search(message, max(0, left - 12), left)
        and categorise(tuple(enclosed[1:-1].split())) is not OTHER
    ):
        return True
    if enclosed[0] in "([{<":
        return _NAMES_AN_ERROR.search(enclosed) is not None or (depth > 0 and _is_message_field(message, left))
    if depth and message[right : right + 1] == ":":
        return True  # The name of a field in a JSON error.
    return _is_message_field(message, left) and (message[left - 1] != "(" or " " in enclosed)


def wording(message: str) -> tuple[str, ...]:
    """The words of a message, with VALUE where it has values.

    >>> wording("No answer from 'web search' after 30 seconds (request 8f3a)")
    ('No', 'answer', 'from', '*', 'after', '*')
    """
    return collapsed([token for token, _, _ in scan(message) if token])[:MAX_TOKENS]


def opening_length(message: str) -> int:
    """How many of the words only introduce a cause, as in `could not reach the shop: connection refused`."""
    opening, colon, cause = message.rpartition(": ")
    return _count_words(opening) if colon and cause.count(" ") and cause[0].isalpha() else 0


@lru_cache(maxsize=1024)
def _count_words(text: str) -> int:
    return len(wording(text))


def collapsed(words: Iterable[str]) -> tuple[str, ...]:
    """With one VALUE for each stretch of values, so that the length of a list or a date does not matter."""
    kept: list[str] = []
    for word in words:
        if word != VALUE or not kept or kept[-1] != VALUE:
            kept.append(word)
    return tuple(kept)
