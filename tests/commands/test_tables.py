from strop.cli.tables import table_lines
from strop.formats import dollars


def test_columns_line_up_whatever_the_script():
    lines = table_lines(["Task", "Cost"], [["退款", "$0.02"], ["cafe\u0301\nagain", "-"]], None)
    assert lines == ["Task     Cost", "─" * 13, "退款    $0.02", "cafe\u0301        -", "again"]


def test_the_widest_column_wraps_and_loses_nothing():
    lines = table_lines(["Id", "Error"], [["2b9599233c62", "the warehouse gave no answer " + "x" * 30]], 36)
    assert max(map(len, lines)) <= 36
    assert lines[2].startswith("2b9599233c62   the warehouse")
    assert "".join(it[15:] for it in lines[2:]).replace(" ", "") == "thewarehousegavenoanswer" + "x" * 30


def test_a_fraction_of_a_cent_is_not_shown_as_nothing():
    assert [dollars(it) for it in (0.00002, 0.00025, 0.02, -1234.5)] == [
        "$0.00002",
        "$0.00025",
        "$0.0200",
        "-$1,234.50",
    ]
