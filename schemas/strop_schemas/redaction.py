"""Removes keys, passwords, e-mail addresses and card numbers from text. Redacting twice changes nothing more."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from hashlib import sha256
from itertools import compress

from strop_schemas import limits
from strop_schemas.redaction_rules import EMAIL, FIRST_RULES, PERSONAL_RULES, REDACTED, SECRET_RULES, Rule
from strop_schemas.run import Run

__all__ = [
    *("CUT", "REDACTED", "as_logged", "hashed_key", "is_as_logged", "is_secret_name", "redact", "redact_all"),
    *("redact_context", "redact_context_value", "redact_record", "redact_runs", "redact_secrets"),
]

CUT = "\n[... cut ...]\n"

_ALL_RULES = SECRET_RULES + PERSONAL_RULES
_HINTS = sorted({hint for rule in (*FIRST_RULES, *_ALL_RULES) for hint in (rule.hint, rule.line_hint)})
# The shapes of lines that hold no hint. A program's stack frames recur, and need to be searched only once.
_plain_lines: set[str] = set()
_MOST_PLAIN_LINES, _LONGEST_PLAIN_LINE = 100_000, 200
_is_logged = ContextVar("is_logged", default=False)
_ZEROS = str.maketrans("123456789", "0" * 9)
_SECRET_NAME = re.compile(
    r"(?i)(?:password|passwd|passphrase|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private)[_ .-]?key)$"
)
# No secret, under names such as has_password and time_to_first_token.
_FLAG = re.compile(r"true|false")
_MEASURE = re.compile(r"\d{1,5}(?:\.\d+)?")
_HASHED = re.compile(r"sha256:[0-9a-f]{32}")
_LENIENT_JSON = json.JSONDecoder(strict=False)
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON_ITEM = rf'(?<!\\)({_JSON_STRING})(?:(\s*:\s*)({_JSON_STRING}|"[^\n]*|-?\d[\d.]*))?'
_OTLP = r'(?<!\\)"(?:(?:resource|scope)_?(?:[Ss]pans|[Ll]ogs)|spanId)"\s*:|\n.(?:service\.name|gen_ai\.[\w.]+)\x12'


@contextmanager
def as_logged() -> Iterator[None]:
    """For reading events that are in a log already, whose hash must not change when redaction learns new forms.

    Inside it only the first release's rules apply, and sticky keys stay as they are.
    """
    token = _is_logged.set(True)
    try:
        yield
    finally:
        _is_logged.reset(token)


def is_as_logged() -> bool:
    return _is_logged.get()


def redact(text: str, most_chars: int) -> str:
    """The text without secrets and within the limit. A cut takes the middle, since tracebacks end in their cause."""
    return _apply(FIRST_RULES if _is_logged.get() else _ALL_RULES, text, most_chars)


def redact_secrets(text: str, most_chars: int) -> str:
    """Like `redact`, for an operator's own words, in which an e-mail address is meant to be read."""
    return _apply(FIRST_RULES if _is_logged.get() else SECRET_RULES, text, most_chars)


def redact_all(texts: Sequence[str], most_chars: int) -> list[str]:
    """Each as `redact` gives it. Tracebacks share most lines, so the distinct ones show which rules match at all."""
    rules = FIRST_RULES if _is_logged.get() else _ALL_RULES
    matching = _rules_that_match(rules, "\n".join(texts))
    return [
        _apply(rules, text, most_chars) if len(text) > most_chars or (matching and _matches(matching, text)) else text
        for text in texts
    ]


def redact_runs(runs: Sequence[Run]) -> None:
    """In place: errors, failed steps, context and sticky keys."""
    if failed := [run for run in runs if run.error is not None]:
        for run, error in zip(failed, redact_all([run.error or "" for run in failed], limits.ERROR_CHARS), strict=True):
            run.error = error
    if steps := [step for run in runs if run.failed_steps for step in run.failed_steps]:
        texts = iter(redact_all([text for step in steps for text in (step.tool, step.error)], limits.TEXT_CHARS))
        for step in steps:
            step.tool, step.error = next(texts)[: limits.NAME_CHARS], next(texts)
    pairs = {pair for run in runs if run.context is not None for pair in run.context.items()}
    if any(redact_context_value(key, value) != value for key, value in pairs):
        for run in runs:
            run.context = run.context and redact_context(run.context)
    if not _is_logged.get():
        for run in [run for run in runs if run.sticky_key or run.other_slots]:
            for draw in (run, *(run.other_slots or ())):
                draw.sticky_key = draw.sticky_key and hashed_key(draw.sticky_key)


def hashed_key(key: str) -> str:
    """What is logged in place of a sticky key. A key that is hashed already stays as it is."""
    return key if _HASHED.fullmatch(key) else f"sha256:{sha256(key.encode(errors='replace')).hexdigest()[:32]}"


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def redact_context_value(key: str, value: str) -> str:
    """An e-mail address becomes its hash, so that one person's runs can still be grouped, found and erased."""
    return _context_value(key, value, _is_logged.get())


def redact_context(context: dict[str, str]) -> dict[str, str]:
    return {key: redact_context_value(key, value) for key, value in context.items()}


def redact_record(raw: str, most_chars: int) -> str:
    """A rejected record without all that an accepted one would lose. It need not be whole or valid JSON."""
    if re.search(_OTLP, raw):
        return "[OpenTelemetry data, left out because it may hold prompts]"
    if len(raw) > 4 * most_chars:
        # Ample to redact first and cut afterwards.
        raw = raw[: 2 * most_chars] + CUT + raw[-2 * most_chars :]
    return redact(re.sub(_JSON_ITEM, _redact_item, raw), most_chars)


def _redact_item(match: re.Match[str]) -> str:
    """A JSON string, or a name with its value."""
    name, colon, value = match.groups()
    if value is None:
        return _redact_escaped(name)
    key, text = _unquoted(name), _unquoted(value)
    if text and key == "sticky_key":
        return name + colon + _rewritten(value, hashed_key(text))
    if text and is_secret_name(key):
        return name + colon + _rewritten(value, redact_context_value(key, text))
    return name + colon + _redact_escaped(value)


def _redact_escaped(literal: str) -> str:
    """Escapes may hide a secret from the pass over the whole record."""
    if "\\" not in literal:
        return literal
    return _rewritten(literal, redact(_unquoted(literal), len(literal) + limits.TEXT_CHARS))


def _unquoted(literal: str) -> str:
    """The text of a number or a string, which may lack its end."""
    text = literal.removeprefix('"')
    with suppress(ValueError):
        return str(_LENIENT_JSON.raw_decode(f'"{text}"')[0])
    return text


def _rewritten(literal: str, text: str) -> str:
    return literal if text == _unquoted(literal) else json.dumps(text)


@lru_cache(maxsize=4096)
def _context_value(key: str, value: str, is_logged: bool) -> str:
    if is_secret_name(key):
        is_harmless = _FLAG.fullmatch(value) or (key.lower().endswith("token") and _MEASURE.fullmatch(value))
        return value if is_harmless else REDACTED
    if not is_logged and "@" in value and re.fullmatch(EMAIL, value.strip()):
        return hashed_key(value.strip().lower())
    return redact(value, limits.TEXT_CHARS)


def _searchable(text: str) -> str:
    # These two words are in many errors and in no secret's name, so they are kept from counting as hints.
    return text.lower().replace("keyerror", " ").replace("tokens", "s").translate(_ZEROS)


def _rules_that_match(rules: Sequence[Rule], text: str) -> list[Rule]:
    """Patterns are slow, so each is tried only on the distinct lines that hold its hint."""
    shapes = text.translate(_ZEROS).split("\n")
    searched = _searchable("\n".join(distinct := list(set(shapes) - _plain_lines)))
    present = [hint for hint in _HINTS if hint in searched]
    pairs = zip(distinct, searched.split("\n"), strict=True) if distinct and present else ()
    hinted = {shape: hints for shape, line in pairs if (hints := [hint for hint in present if hint in line])}
    if len(_plain_lines) > _MOST_PLAIN_LINES:
        _plain_lines.clear()
    _plain_lines.update([it for it in distinct if len(it) <= _LONGEST_PLAIN_LINE and it not in hinted])
    if not (rules := [rule for rule in rules if rule.hint in present]):
        return []
    lines: defaultdict[str, set[str]] = defaultdict(set)
    for shape, line in compress(zip(shapes, text.split("\n"), strict=True), map(hinted.get, shapes)):
        for hint in hinted[shape]:
            lines[hint].add(line)
    return [rule for rule in rules if re.search(rule.pattern, "\n".join(lines[rule.line_hint]))]


def _matches(rules: Sequence[Rule], text: str) -> bool:
    hints = _searchable(text)
    return any(rule.hint in hints for rule in rules)


def _apply(rules: Sequence[Rule], text: str, most_chars: int) -> str:
    original, hints = text, _searchable(text)
    for hint, pattern, replace in rules:
        if hint in hints:
            text = re.sub(pattern, replace, text)
    if len(text) > most_chars:
        head = most_chars // 4
        text = text[:head] + CUT + text[head + len(CUT) - most_chars :]
    # A change can expose another match. Readers redact again, and must find the same text to hash.
    return text if text == original else _apply(rules, text, most_chars)
