"""What a column of text is taken to hold."""

from math import nan

import pytest

from service.errors import InvalidError
from tests.reading import read_cells

NEW_YEAR = 19723  # 2024-01-01, in days since 1970.


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2.5", "+3e2", ".5", "7."], [1, -2.5, 300, 0.5, 7]),
        (["1,234.5", "12,345,678", "1,234"], [1234.5, 12345678, 1234]),
        (["1.234,5", "2,5", "1.234"], [1234.5, 2.5, 1234]),
        (["1 234,5", "1'000", "12\u00a0000"], [1234.5, 1000, 12000]),
        (["1,23,456.5", "1"], [123456.5, 1]),
        (["$12", "($3.50)", "-$4", "$ -"], [12, -3.5, -4, 0]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["−3", "4-"], [-3, -4]),
        (["1", "NA", "", "#DIV/0!", "-", "2"], [1, nan, nan, nan, nan, 2]),
    ],
)
def test_numbers(cells, expected):
    assert read_cells(cells) == ("number", pytest.approx(expected, rel=0, abs=0, nan_ok=True))


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2024-01-01", "2024-01-02T12:00:00"], [0, 1.5]),
        (["2024-01-01T02:00:00+02:00", "2024-01-01 06:00Z"], [0, 0.25]),
        (["13/01/2024", "01/02/2024"], [12, 31]),
        (["01/13/24", "01/02/24 6:00 PM"], [12, 1.75]),
        (["1 Jan 2024", "February 1, 2024", "31-Jan-24"], [0, 31, 30]),
        (["2024-01", "2024-02"], [0, 31]),
    ],
)
def test_dates(cells, days):
    assert read_cells(cells) == ("date", [NEW_YEAR + day for day in days])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["yes", "No", ""], "boolean"),
        (["F", "F"], "category"),
        (["007", "12", "13"], "category"),
        (["1.2.10", "1.3.1"], "category"),
        (["NA", "EU", "EU"], "category"),
        ([f"row {at}" for at in range(12)], "identifier"),
    ],
)
def test_other_types(cells, kind):
    assert read_cells(cells)[0] == kind


def test_an_accent_is_one_level_however_it_is_encoded():
    assert read_cells(["caf\u00e9", "cafe\u0301", "tea"])[1] == ["café", "café", "tea"]


@pytest.mark.parametrize(
    ("cells", "code", "row"),
    [
        (["1", "2", "3", "4o", "5"], "not_a_number", 3),
        (["2024-01-01", "2024-02-30", "2024-01-03"], "not_a_date", 1),
        (["5", "1,234"], "ambiguous_number", 1),
        (["01/02/2024", "03/04/2024"], "ambiguous_date", 0),
    ],
)
def test_refusals_name_the_row(cells, code, row):
    with pytest.raises(InvalidError) as refusal:
        read_cells(cells)
    assert (refusal.value.code, refusal.value.row, refusal.value.column) == (code, row, "x")
