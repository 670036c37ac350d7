"""What a column of text is taken to hold."""

from math import nan

import numpy as np
import pytest

from service.errors import InvalidError
from tests.reading import read, read_cells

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
        (["10 kg", "2.5kg", "7"], [10, 2.5, 7]),
        (["74 bhp", "103.52 bhp"], [74, 103.52]),
        (["10 kr", "1 200,50 kr"], [10, 1200.5]),
        (["1.5K", "900", "2M", "$3k"], [1500, 900, 2e6, 3000]),
        (["5 km", "10km"], [5, 10]),
        (["1 year", "3 years"], [1, 3]),
        (["20240105", "20241399"], [20240105, 20241399]),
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
        (["20240105T000000", "20240105T120000Z"], [4, 4.5]),
        (["2024Q1", "2024-Q2", "Q3 2024"], [0, 91, 182]),
        (["Jan-24", "Feb-24"], [0, 31]),
        (["2024/01/05 1:00:00 PM GMT+1", "2024/01/05 6:00:00 AM GMT-6"], [4.5, 4.5]),
        (["20231231", "20240101", "20240102"], [-1, 0, 1]),
        (["202311", "202312", "202401", "202402", "202403"], [-61, -31, 0, 31, 60]),
        (["01/01/24", "13/01/51", "01/01/99"], [0, -26651, -9131]),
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
        (["Marathon 2019", "Junior 2020"], "category"),
        (["2A", "3A", "4A"], "category"),
        (["Jan-30", "Jan-31", "Feb-01"], "category"),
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
        (["1.5", "2.5", "3,5"], "not_a_number", 2),
        (["5%", "20%", "40"], "wrong_unit", 2),
        (["5", "20", "40%"], "wrong_unit", 2),
        (["$5", "$20", "¥6000"], "wrong_unit", 2),
        (["01/02/2024", "03/04/2024"], "ambiguous_date", 0),
    ],
)
def test_refusals_name_the_row(cells, code, row):
    with pytest.raises(InvalidError) as refusal:
        read_cells(cells)
    assert (refusal.value.code, refusal.value.row, refusal.value.column) == (code, row, "x")


def test_commas_beside_decimal_points_may_be_lists():
    text = 'pick,y\n1,1.5\n2,2.5\n"1,2",4.5\n"2,3",6.5\n'
    with pytest.raises(InvalidError, match="categorical"):
        read(text)
    assert read(text, decimal=",")["pick"] == ("number", [1, 2, 1.2, 2.3])


def test_every_float_keeps_its_bits():
    random = np.random.default_rng(0)
    numbers = (random.normal(size=500) * 10.0 ** random.integers(-100, 100, 500)).tolist()
    assert read_cells(list(map(repr, numbers)))[1] == numbers
    assert read_cells([f"{number!r} kg".replace(".", ",") for number in numbers])[1] == numbers


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1B", "2B", "1B", "3B"], "category"),
        (["12B", "14B", "12B", "3B", "2A", "12B", "3B"], "category"),
        (["1.5B", "2B", "900M"], "number"),
        (["24/01/30", "24/01/31", "24/02/01", "24/02/02"], "category"),
        (["Jan-05", "Jan-12", "Jan-19", "Feb-02"], "category"),
        (["15/06/01", "15/06/02", "15/06/03"], "date"),
        (["31/12/02", "31/12/10", "31/12/20"], "date"),
        (["Dec-22", "Jan-23", "Jan-24"], "date"),
    ],
)
def test_what_only_looks_like_a_number_or_a_date(cells, kind):
    assert read_cells(cells)[0] == kind
