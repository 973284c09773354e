"""A run's context, as callers give it."""

from collections.abc import Iterable, Mapping

from strop_schemas.errors import StropError
from strop_schemas.redaction import redact_context_value


def has_value(context: Mapping[str, str] | None, key: str, logged_value: str) -> bool:
    """Whether a caller's context has a value that came from the log, where an address stands as its hash."""
    value = context.get(key) if context else None
    return value is not None and (
        value == logged_value or ("@" in value and redact_context_value(key, value) == logged_value)
    )


def context_of(pairs: Iterable[str]) -> dict[str, str]:
    return dict(map(_key_and_value, pairs))


def condition_of(pairs: Iterable[str]) -> dict[str, list[str]]:
    """The values that each key may have. A key is repeated for each."""
    condition: dict[str, list[str]] = {}
    for key, value in map(_key_and_value, pairs):
        condition.setdefault(key, []).append(value)
    return condition


def _key_and_value(pair: str) -> tuple[str, str]:
    key, equals, value = map(str.strip, pair.partition("="))
    if not (key and equals):
        raise StropError(f"a context is given as KEY=VALUE, not {pair[:100]!r}")
    return key, value
