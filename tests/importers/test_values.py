from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from strop.importers import numbers
from strop.importers.dates import Dates
from strop.importers.input_file import Unreadable
from strop.importers.options import ReadOptions
from strop_schemas import limits
from tests.support.reading import Reading

MOMENT = datetime(2026, 5, 21, 16, 20, tzinfo=UTC)


def column(field, *cells, separator=",", **options):
    rows = [f"success{separator}{field}", *(f'yes{separator}"{cell}"' for cell in cells)]
    return Reading("\n".join(rows), agent="a", **options)


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        ("duration_ms", ["1,234.5", "2,000", "1.5e3", "12 ms", "1.2 s"], [1234.5, 2000, 1500, 12, 1200]),
        ("duration_ms", ["30.000", "1.250,5", "1\u00a0234,5"], [30_000, 1250.5, 1234.5]),
        ("duration_ms", ["1.234", "n/a", "NaN", "-"], [1.234, None, None, None]),
        ("cost_usd", ["$0.02", "0,125", "3 USD"], [0.02, 0.125, 3]),
        ("tokens", ["5,123", "12.0", "1,23,456"], [5123, 12, 123_456]),
        ("score", ["85%", ".5"], [0.85, 0.5]),
    ],
)
def test_numbers(field, cells, expected):
    assert column(field, *cells).values(field) == expected


@pytest.mark.parametrize(
    "written",
    [
        *("2026-05-21 16:20", "2026-05-21T21:50:00+0530", "2026/05/21 16:20:00", "21.05.2026 16:20", "1779380400"),
        *("5/21/26 4:20 PM", "21 May 2026, 16:20 UTC", "May 21, 2026 4:20pm", "Thu, 21 May 2026 12:20:00 -0400"),
        *("Thu May 21 2026 18:20:00 GMT+0200 (Central European Summer Time)", "1779380400000", "20260521162000"),
    ],
)
def test_one_moment_in_many_spellings(written):
    assert column("timestamp", written).values("timestamp") == [MOMENT]


@pytest.mark.parametrize(
    ("field", "cells", "separator", "flag", "options", "expected"),
    [
        ("timestamp", ["03/04/2026"], ",", "--date-order", {"date_order": "mdy"}, datetime(2026, 3, 4, tzinfo=UTC)),
        ("timestamp", ["03/04/2026", "13/04/2026", "04/13/2026"], ",", "--date-order", None, None),
        ("timestamp", ["21 May 2026 11:20 CDT"], ",", "--timezone", {"timezone": ZoneInfo("America/Chicago")}, MOMENT),
        ("duration_ms", ["1,234"], ",", "--decimal", {"decimal": "point"}, 1234),
        ("duration_ms", ["1.234"], ";", "--decimal", {"decimal": "point"}, 1.234),
    ],
)
def test_what_is_ambiguous_stops_with_the_flag_that_settles_it(field, cells, separator, flag, options, expected):
    with pytest.raises(Unreadable, match=f"line 2: {field}: '{cells[0]}'.*{flag}"):
        column(field, *cells, separator=separator)
    if options:
        assert column(field, *cells, separator=separator, **options).values(field) == [expected]


def test_a_later_row_settles_an_earlier_one_and_a_flag_overrules_both():
    assert [it.month for it in column("timestamp", "03/04/2026", "13/04/2026").values("timestamp")] == [4, 4]
    assert "does not fit --date-order mdy" in column("timestamp", "13/04/2026", date_order="mdy").causes[0]


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        *(("timestamp", cell) for cell in ("46163.5", "May 2026", "16:20", "31/02/2026", "0001-01-01")),
        *(("cost_usd", cell) for cell in ("3 eur", "€3", "1,2,3", "#DIV/0!", "-1", "inf")),
    ],
)
def test_what_cannot_be_read_is_rejected_by_name(field, cell):
    (cause,) = column(field, cell).causes
    assert cause.startswith(f"file:2: {field}: ")


@settings(max_examples=100)
@given(st.integers(0, 10**12), st.integers(0, 4), st.sampled_from([",.", ".,", " ,", "'."]))
def test_a_number_reads_back_once_its_decimal_mark_is_known(digits, places, marks):
    number = round(digits / 10**places, places)
    written = f"{number:,.{places}f}".translate(str.maketrans(",.", marks))
    assert numbers.Numbers("point" if marks[1] == "." else "comma").read(numbers.DOLLARS, written) == number


@settings(max_examples=100)
@given(
    st.datetimes(datetime(1980, 1, 1), datetime(2200, 1, 1)),
    st.sampled_from(
        [("%d/%m/%Y %H:%M:%S.%f", "dmy"), ("%m-%d-%Y %I:%M:%S.%f %p", "mdy"), ("%Y/%m/%d %H:%M:%S,%f", "dmy")]
    ),
)
def test_a_date_reads_back_once_its_order_is_known(moment, spelling):
    dates = Dates(ReadOptions(date_order=spelling[1]), set())
    assert dates.read(moment.strftime(spelling[0])) == moment.replace(tzinfo=UTC)


PIECES = [*"0123456789.,:/-+ eTZ%$'", "2026", "9999", "12:30", "May", "UTC", "pm", "ms", "²", "٣", "\0", "9" * 20]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("1900-01-01T00:30+02:00")
@example("2300-01-01")
def test_any_text_is_a_value_or_a_value_error(text):
    with suppress(ValueError):
        moment = Dates(ReadOptions(), set()).read(text)
        assert moment is None or moment.year in limits.YEARS
    with suppress(ValueError):
        assert isinstance(numbers.Numbers(None).read(numbers.TOKENS, text), int | float | None)
