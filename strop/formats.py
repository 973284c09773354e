"""How numbers and names read, in the terminal and on the dashboard."""

import re
from collections.abc import Sequence
from math import floor, log10
from typing import Any

from strop_schemas.errors import StropError

# A row of a view, as JSON values.
Row = dict[str, Any]

_ITEMS_SHOWN = 8
_CHOICES_SHOWN = 5
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """With control characters escaped, apart from tabs and line breaks."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], str(text))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def ramp_of(percentages: str) -> list[float]:
    """The shares in what a person typed, such as "5, 25%, 50"."""
    try:
        shares = [round(float(it) / 100, 6) for it in percentages.replace(",", " ").replace("%", " ").split()]
    except ValueError:
        shares = []
    # Applying the winner is what gives it all runs.
    shares = shares[:-1] if shares[1:] and shares[-1] == 1 else shares
    if not shares or shares != sorted(set(shares)) or not all(0.001 <= share <= 0.99 for share in shares):
        raise StropError(f"a ramp is rising percentages from 0.1 to 99, such as 5,25,50, not {quoted(percentages)}")
    return shares


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    if milliseconds < 1_000:
        return f"{milliseconds:.3g} ms" if milliseconds < 100 else f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1_000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:.1f} min"


def dollars(amount: float | None) -> str:
    """With as many decimals as it takes to show a fraction of a cent."""
    if amount is None:
        return "-"
    size = abs(amount)
    decimals = 2 if size >= 1 else 4 if size >= 0.001 or not size else min(12, 1 - floor(log10(size)))
    digits = f"{size:,.{decimals}f}"
    return f"{'-' * (amount < 0)}${digits.removesuffix('0') if decimals > 4 else digits}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def one_line(text: str, most_chars: int = 100) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most_chars else line[: most_chars - 1] + "…"


def quoted(text: str) -> str:
    """A name from the user, for a message."""
    return repr(one_line(text, 60))


def first_few(choices: Sequence[str]) -> str:
    return ", ".join(choices[:_CHOICES_SHOWN]) + ", ..." * (len(choices) > _CHOICES_SHOWN)


def in_words(value: Any) -> str:
    """Any JSON value."""
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if abs(value) >= 1_000 else f"{value:.4g}"
        case dict():
            filled = [f"{name} {in_words(it)}" for name, it in value.items() if it not in (None, [], {})]
            return f"({in_words(filled)})"
        case list():
            more = f", and {len(value) - _ITEMS_SHOWN:,} more" if len(value) > _ITEMS_SHOWN else ""
            return ", ".join(map(in_words, value[:_ITEMS_SHOWN])) + more if value else "none"
    return "-" if value is None else str(value)
