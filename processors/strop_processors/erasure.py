"""Replaces erased text with pseudonyms, knowing that text only by its salted hashes."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote_plus

import msgspec

from strop_schemas import limits
from strop_schemas.events.erasure import ErasureStarted, RunsErased

if TYPE_CHECKING:
    from strop_processors.agent import Agent

RUNS_ERASED = "runs_erased"
PSEUDONYM = re.compile(r"erased-[0-9a-f]{10}")
WORD = re.compile(r"[^\W_]+")

_INSTANT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)?")
_ESCAPES = re.compile(r"(?:%[0-9a-fA-F]{2})+|\+|(?:\\u[0-9a-fA-F]{4})+")
_ESCAPES_OR_CHARACTER = re.compile(rf"{_ESCAPES.pattern}|.", re.DOTALL)


def phrase_hash(salt: str, phrase: str) -> str:
    return _digest(salt, phrase.casefold())


def whole_text(text: str) -> str:
    """A phrase that matches `text` only where it is a whole value, and not inside a sentence."""
    return f"\0{text}"


def unescaped(text: str) -> str:
    """Errors quote URLs and JSON, where a name is spelled in escapes."""
    return _ESCAPES.sub(lambda it: json.loads(f'"{it[0]}"') if it[0][0] == "\\" else unquote_plus(it[0]), text)


def phrases_in(text: str, length: int) -> Iterator[tuple[int, int]]:
    """The start and end of each stretch of that many words."""
    words = list(WORD.finditer(text))
    return ((first.start(), last.end()) for first, last in zip(words, words[length - 1 :], strict=False))


class Eraser:
    """The same text gets the same pseudonym wherever it stands, so that what was kept under it stays together."""

    def __init__(self, event: ErasureStarted) -> None:
        self._salt, self._hashes, self._lengths = event.salt, set(event.phrases), sorted(event.lengths)
        self.text = lru_cache(maxsize=2**16)(self._text)

    def json(self, value: Any) -> Any:
        """A JSON value with its keys and strings rewritten."""
        if isinstance(value, dict):
            return {self.text(key): self.json(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.json(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def json_text(self, text: str) -> str:
        return msgspec.json.encode(self.json(msgspec.json.decode(text))).decode()

    def _text(self, text: str) -> str:
        if _INSTANT.fullmatch(text):
            return text
        changed = text
        for length in self._lengths:
            changed = self._without_phrases(changed, length)
            if _ESCAPES.search(changed):
                changed = self._without_escaped_phrases(changed, length)
        if changed == text:
            return self._pseudonym(text) if self._is_erased(whole_text(text)) else text
        # A pseudonym may be longer than its word, and the text must still fit its field.
        room = next((it for it in (limits.NAME_CHARS, limits.TEXT_CHARS) if len(text) <= it), limits.ERROR_CHARS)
        return changed if len(changed) <= max(room, len(text)) else self._pseudonym(text)

    def _without_phrases(self, text: str, length: int) -> str:
        return self._replaced(text, self._erased_stretches(text, length))

    def _without_escaped_phrases(self, text: str, length: int) -> str:
        if not (stretches := self._erased_stretches(unescaped(text), length)):
            return text
        # For each unescaped character, where it came from.
        sources = [it.span() for it in _ESCAPES_OR_CHARACTER.finditer(text) for _ in unescaped(it[0])]
        return self._replaced(text, [(sources[start][0], sources[end - 1][1]) for start, end in stretches])

    def _erased_stretches(self, text: str, length: int) -> list[tuple[int, int]]:
        found: list[tuple[int, int]] = []
        for start, end in phrases_in(text, length):
            if (not found or start >= found[-1][1]) and self._is_erased(text[start:end]):
                found.append((start, end))
        return found

    def _replaced(self, text: str, stretches: list[tuple[int, int]]) -> str:
        parts: list[str] = []
        done = 0
        for start, end in stretches:
            parts += text[done:start], self._pseudonym(text[start:end])
            done = end
        return "".join(parts) + text[done:]

    def _is_erased(self, phrase: str) -> bool:
        return phrase_hash(self._salt, phrase) in self._hashes

    def _pseudonym(self, text: str) -> str:
        return f"erased-{_digest(self._salt, text)[:10]}"


def apply(agent: "Agent", event: ErasureStarted | RunsErased) -> None:
    if isinstance(event, ErasureStarted):
        agent.rewrite_text(Eraser(event).text)
        agent.record.running_hash.link()
        return
    summary = f"{event.by or 'An operator'} erased what {event.runs:,} of its runs said"
    agent.decide(RUNS_ERASED, event.selector, summary, {"by": event.by, "runs": event.runs})


def _digest(salt: str, text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8, key=salt.encode()).hexdigest()
