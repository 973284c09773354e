"""Numbers as people and spreadsheets write them: 1,234.5, 1.234,5, 1 234,5, 1.2 s, $0.02, 85%."""

import re
import unicodedata
from collections.abc import Mapping

from strop.importers.ambiguity import NO_VALUE, Ambiguous, Convention
from strop.importers.options import DecimalMark

# What one of each unit is worth in the field's own.
Units = Mapping[str, float]
MILLISECONDS: Units = {"": 1, "ms": 1, "s": 1e3, "sec": 1e3, "min": 6e4, "h": 3.6e6}
SECONDS: Units = {**MILLISECONDS, "": 1e3}
DOLLARS: Units = {"": 1, "$": 1, "us$": 1, "usd": 1}
SHARE: Units = {"": 1, "%": 0.01}
TOKENS: Units = {"": 1, "tokens": 1}

_LONGEST = 64
_PLAIN = re.compile(r"\d{1,16}|(?:0|\d{4,16})[.,]\d+|\d{1,3}[.,](?:\d\d?|\d{4,})")
_AMOUNT = re.compile(r"(\$|us\$|usd)? ?([-+]?)([.,]?\d(?:[\d.,' ]*\d)?)(e[-+]?\d{1,3})? ?([a-z$%]*)")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Groups of two are India's.
_WRITTEN = {
    "point": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.(\d+))?"),
    "comma": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d+))?"),
}
_GROUP_MARKS = str.maketrans("", "", ".,' ")


class Numbers:
    """Reads the numbers of one file."""

    def __init__(self, stated: DecimalMark | None) -> None:
        self.decimal = Convention("--decimal", stated)

    def read(self, units: Units, value: object) -> object:
        """A float, or None for a placeholder such as n/a. Raises ValueError, or Ambiguous."""
        if not isinstance(value, str):
            if value != value:
                return None
            return round(value * units[""], 9) if units is SECONDS and isinstance(value, int | float) else value
        if len(value) > _LONGEST:
            raise ValueError("is not a number")
        if _PLAIN.fullmatch(value):
            if not value.isdigit():
                self.decimal.observe("point" if "." in value else "comma")
            number, worth = float(value.replace(",", ".")), units[""]
        else:
            text = unicodedata.normalize("NFKC", value).strip().lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
            if text in NO_VALUE:
                return None
            if not (amount := _AMOUNT.fullmatch(text)):
                raise ValueError("is not a number")
            currency, sign, digits, exponent, unit = amount.groups("")
            if (currency + unit) not in units:
                raise ValueError(f"is in none of the units {', '.join(filter(None, units))}")
            mark = self._mark_of(digits, is_count=units is TOKENS, has_exponent=bool(exponent))
            number, worth = float(sign + _with_point(digits, mark) + exponent), units[currency + unit]
        if units is TOKENS and number.is_integer():
            return int(number)
        return number if worth == 1 else round(number * worth, 9)

    def _mark_of(self, digits: str, is_count: bool, has_exponent: bool) -> str:
        """Which decimal mark these digits were written with."""
        if not _EITHER_WAY.fullmatch(digits):
            marks = [mark for mark, written in _WRITTEN.items() if written.fullmatch(digits)]
            if len(marks) == 1:
                self.decimal.observe(marks[0])
            if not marks:
                raise ValueError("is not a number")
            return marks[0]
        as_decimal, as_group = ("point", "comma") if "." in digits else ("comma", "point")
        if has_exponent or (is_count and not digits.endswith("000")):
            self.decimal.observe(mark := as_decimal if has_exponent else as_group)
            return mark
        if settled := self.decimal.settled(usual="point" if as_decimal == "point" else None):
            return settled
        raise Ambiguous(
            f"may be {digits.translate(_GROUP_MARKS)} or a number near {digits[:-4]}:"
            f" pass --decimal {as_group} or --decimal {as_decimal}"
        )


def _with_point(digits: str, mark: str) -> str:
    whole, _, fraction = digits.partition("." if mark == "point" else ",")
    return f"{whole.translate(_GROUP_MARKS)}.{fraction}"
