"""Plain numerals against Python's own `float`."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from service.columns.numerals import WORD, Numerals


def scanned(cells):
    return Numerals(pa.array(cells, pa.large_string()))


@pytest.mark.parametrize("mark", ".,")
def test_digits_of_any_length_give_the_nearest_float(mark):
    random, cells = np.random.default_rng(0), []
    for length in random.integers(1, 26, 20_000):
        digits, point = "".join(map(str, random.integers(10, size=length))), random.integers(length)
        cells.append(f"{random.choice(['', '-', '0'])}{digits[:point]}.{digits[point:]}")
    found = scanned([cell.replace(".", mark) for cell in cells]).floats()
    assert_array_equal(found, list(map(float, cells)))


def test_numerals_at_and_beside_a_tie_give_the_nearest_float():
    cells = []
    for low in (2 ** np.random.default_rng(0).uniform(45, 59, 5_000)).tolist():
        tie = (Decimal(low) + Decimal(np.nextafter(low, np.inf))) / 2
        last = Decimal(10) ** (tie.adjusted() - 17)
        cells += [f"{tie.quantize(last) + step * last:f}" for step in (-1, 0, 1)]
    assert_array_equal(scanned(cells).floats(), list(map(float, cells)))


@pytest.mark.parametrize("stray", ["/", ":", " ", "é", "\0"])
def test_one_stray_character_among_digits_makes_a_word(stray):
    digits = "12345678901234567"
    cells = [digits[:at] + stray + digits[at:] for at in range(len(digits) + 1)]
    assert (scanned(cells).shapes == WORD).all()
