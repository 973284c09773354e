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
    context = {}
    for pair in pairs:
        key, equals, context[key] = pair.partition("=")
        if not (key and equals):
            raise StropError(f"a context is given as KEY=VALUE, not {pair[:100]!r}")
    return context
