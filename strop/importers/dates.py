"""Dates and times as people and programs spell them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache

from strop.importers.ambiguity import NO_VALUE, Ambiguous, Convention
from strop.importers.options import ReadOptions
from strop_schemas import limits
from strop_schemas.fields import YEARS_RULE

_LONGEST = 100
_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:[eE]\+?\d+)?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?\d\d")
_CLOCK = re.compile(r"(?<![\d:+-])(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?(?![\d:])")
# dateutil would read JavaScript's "GMT+0200 (Central European Summer Time)" as two hours west, as POSIX does.
_AROUND_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)|\([^()]*\)$")
# Seconds since 1970 are past this from 1973 on. Smaller numbers are spreadsheets' day counts, or no dates at all.
_FIRST_EPOCH_SECOND = 1e8
_NOT_A_DATE = "is not a date with a year, month and day, such as 2026-05-01T10:00:00Z"


class Dates:
    """Reads the timestamps of one file."""

    def __init__(self, options: ReadOptions, notes: set[str]) -> None:
        self._zone, self._notes = options.timezone, notes
        self._is_year_first = options.date_order == "ymd"
        self._order = Convention("--date-order", options.date_order)

    def read(self, value: object) -> datetime | None:
        """None for a placeholder such as n/a. Raises ValueError, or Ambiguous."""
        text = str(value).strip()
        if len(text) > _LONGEST:
            raise ValueError(_NOT_A_DATE)
        if len(text) != len("20260501") and _NUMBER.fullmatch(text):
            moment = _from_number(text)
        else:
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                if text.lower() in NO_VALUE:
                    return None
                moment = self._from_words(text)
        if moment.year not in limits.YEARS:
            raise ValueError(YEARS_RULE)
        if moment.tzinfo is None:
            if self._zone is None:
                self._notes.add("Times without a zone were read as UTC; --timezone changes that.")
            moment = moment.replace(tzinfo=self._zone or UTC)
        # The zone can take a time into the next year, or the last.
        if (moment := moment.astimezone(UTC)).year not in limits.YEARS:
            raise ValueError(YEARS_RULE)
        return moment

    def _from_words(self, text: str) -> datetime:
        is_day_first = self._is_day_first(text)
        # dateutil is slow, so it reads each hour once and the minutes are added to that.
        past_the_hour = 0.0
        if clock := _CLOCK.search(text):
            hour, minutes, seconds, fraction = clock.groups("0")
            text = f"{text[: clock.start()]}{hour}:00{text[clock.end() :]}"
            past_the_hour = int(minutes) * 60 + float(f"{seconds}.{fraction}")
        return _parse(text, is_day_first, self._is_year_first, self._zone) + timedelta(0, past_the_hour)

    def _is_day_first(self, text: str) -> bool:
        date = _YEAR_LAST.search(text)
        if not date or self._is_year_first:
            return False
        first, second = int(date[1]), int(date[3])
        if first > 12 or second > 12:
            self._order.observe("dmy" if first > 12 else "mdy")
            return first > 12
        # Only those who put the day first write dots.
        order = self._order.settled() or ("dmy" if date[2] == "." or first == second else None)
        if order is None:
            raise Ambiguous("may have the day or the month first: pass --date-order dmy or --date-order mdy")
        return order == "dmy"


def _from_number(digits: str) -> datetime:
    """20260501100000, or seconds, milliseconds, microseconds or nanoseconds since 1970."""
    if len(digits) == len("20260501100000") and digits.isdigit():
        return datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}")
    number = float(digits)
    for per_second in (1, 1e3, 1e6, 1e9):
        if _FIRST_EPOCH_SECOND <= number / per_second < _FIRST_EPOCH_SECOND * 1e3:
            return datetime.fromtimestamp(number / per_second, UTC)
    raise ValueError("is no time since 1970; in a spreadsheet, format the column as a date before saving")


@lru_cache(maxsize=16_384)
def _parse(text: str, is_day_first: bool, is_year_first: bool, stated_zone: tzinfo | None) -> datetime:
    from dateutil.parser import parse

    def zone_of(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name and not stated_zone:
            raise Ambiguous(f"has the zone {name}, and such names are not unique: pass --timezone, as in Europe/Paris")
        return None

    text = _AROUND_OFFSET.sub(" ", text)
    try:
        # What the text leaves out comes from the default, so two defaults show whether it is a whole date.
        first, second = (
            parse(text, default=default, dayfirst=is_day_first, yearfirst=is_year_first, tzinfos=zone_of)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except Ambiguous:
        raise
    except (ValueError, ArithmeticError):
        raise ValueError(_NOT_A_DATE) from None
    if first != second:
        raise ValueError(_NOT_A_DATE)
    return first
