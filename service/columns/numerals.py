"""Plain numerals, such as -1.5, 2,5 and 1e-3: the one grammar that every number passes through."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats, Ints
from service.runtime.double_double import multiply
from service.runtime.kernels import BYTES, INDEX, kernel

# What a cell looks like, as bits. An empty cell has none.
WORD, WHOLE, POINT, COMMA = 1, 2, 4, 8
# Like 1.234 and 1,234, where the mark could also be grouping thousands.
TWOFOLD_POINT, TWOFOLD_COMMA = 16, 32
# Of whole numbers: digits alone; 007; too long for a float; from 100 to 999.
DIGITS, PADDED, LONG, HUNDREDS = 64, 128, 256, 512
TWOFOLD = TWOFOLD_POINT | TWOFOLD_COMMA
NUMERAL = WHOLE | POINT | COMMA | TWOFOLD

_PLUS, _COMMA, _MINUS, _POINT, _ZERO, _E, _BIG_E = b"+,-.0eE"

# So many digits fit in an integer, and each of these powers is exact in a float.
_MOST_DIGITS = 18
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_EACH_BYTE = np.uint64(0x0101010101010101)

Shapes = np.ndarray[tuple[Any, ...], np.dtype[np.uint16]]


class Numerals:
    """Cells scanned once, for their shapes and for the values that are quick to get."""

    def __init__(self, cells: pa.LargeStringArray) -> None:
        self.cells, (_, offsets, text) = cells, cells.buffers()
        codes = np.frombuffer(text or b"", np.uint8)
        starts = np.frombuffer(offsets or bytes(8), np.int64)[cells.offset :][: len(cells) + 1]
        self.shapes, self._values = _scan(codes, starts)

    def floats(self) -> Floats:
        """With either mark taken as the decimal one, and NaN for what is no numeral."""
        if len(left := np.flatnonzero(np.isinf(self._values))):
            cells = self.cells.take(left)
            if (self.shapes[left] & COMMA).any():
                cells = pc.replace_substring(cells, ",", ".")
            self._values[left] = cells.cast(pa.float64()).to_numpy()
        return self._values


def shapes_of(cells: pa.LargeStringArray) -> Shapes:
    return Numerals(cells).shapes


@kernel(lean=True, inline=True)
def _eight_digits(text: np.ndarray, at: int) -> int:
    """The value of the next eight bytes, all in one integer; or −1 unless they are digits."""
    eight = np.uint64(0)
    for place in range(8):
        eight |= np.uint64(text[np.uint64(at + place)]) << np.uint64(8 * place)
    eight ^= _EACH_BYTE * np.uint64(_ZERO)
    # Adding 118 sets the highest bit of a byte that is over 9.
    if ((eight + _EACH_BYTE * np.uint64(118)) | eight) & (_EACH_BYTE * np.uint64(128)):
        return -1
    twos = (eight * np.uint64(10) + (eight >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    fours = (twos * np.uint64(100) + (twos >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return int(np.int64(np.uint32(fours * np.uint64(10_000) + (fours >> np.uint64(32)))))


@kernel(lean=True, inline=True)
def _digits(text: np.ndarray, at: int, end: int, value: int) -> tuple[int, int]:
    """Where this run of digits ends, and `value` with them appended."""
    while at + 8 <= end:
        eight = _eight_digits(text, at)
        if eight < 0:
            break
        at, value = at + 8, 10**8 * value + eight
    while at < end and np.uint8(text[np.uint64(at)] - _ZERO) < 10:
        at, value = at + 1, 10 * value + (text[np.uint64(at)] - _ZERO)
    return at, value


@kernel(lean=True, inline=True)
def _decimal(digits: int, n_fraction: int) -> float:
    """The float nearest to digits / 10^n_fraction, or infinity if two are all but as near."""
    high, power = float(digits), _POWERS_OF_TEN[np.uint64(n_fraction)]
    quotient = high / power
    if digits < 10**15:  # One division of exact floats is correctly rounded (Clinger 1990).
        return float(quotient)
    product, lost = multiply(quotient, 0.0, power, 0.0)
    step = ((high - product) - lost + (digits - int(high))) / power
    # The step is right to a thousandth of this doubt, so only a near tie can be misjudged.
    doubt = 1e-28 * quotient
    nearest = quotient + (step - doubt)
    return float(nearest) if nearest == quotient + (step + doubt) else np.inf


@kernel(lean=True, inline=True)
def _after_sign(text: np.ndarray, at: int, end: int) -> int:
    return int(at + (at < end and (text[np.uint64(at)] == _MINUS) | (text[np.uint64(at)] == _PLUS)))


@kernel(lean=True, inline=True)
def _numeral(text: np.ndarray, start: int, end: int) -> tuple[int, float]:
    first = _after_sign(text, start, end)
    at, digits = _digits(text, first, end, 0)
    n_whole, n_fraction, shape = at - first, 0, WHOLE
    if at < end and (text[np.uint64(at)] == _POINT) | (text[np.uint64(at)] == _COMMA):
        shape = POINT if text[np.uint64(at)] == _POINT else COMMA
        after, digits = _digits(text, at + 1, end, digits)
        at, n_fraction = after, after - at - 1
    if n_whole + n_fraction == 0:
        return WORD, np.nan
    if at < end:
        exponent = _after_sign(text, at + 1, end)
        is_exponent = (text[at] == _E or text[at] == _BIG_E) and exponent < end
        return (
            (shape, np.inf)
            if is_exponent and _digits(text, exponent, end, 0)[0] == end
            else (WORD, np.nan)
        )
    opens_with_zero = text[np.uint64(first)] == _ZERO
    fits = n_whole - opens_with_zero + n_fraction <= _MOST_DIGITS
    value = _decimal(digits, n_fraction) if fits else np.inf
    value *= 1 - 2 * (text[np.uint64(start)] == _MINUS)
    could_group = (n_whole > 0) & (n_whole <= 3) & (not opens_with_zero)
    if shape != WHOLE:
        twofold = TWOFOLD_POINT if shape == POINT else TWOFOLD_COMMA
        return twofold if could_group & (n_fraction == 3) else shape, value
    shape |= LONG * (n_whole > 15) | HUNDREDS * (could_group & (n_whole == 3))
    return shape | (DIGITS | PADDED * ((n_whole > 1) & opens_with_zero)) * (first == start), value


@kernel(BYTES, INDEX)
def _scan(text: np.ndarray, offsets: Ints) -> tuple[Shapes, Floats]:
    """Each cell's shape and value. An infinity stands for a value that is left to Arrow."""
    shapes, values = np.zeros(len(offsets) - 1, np.uint16), np.full(len(offsets) - 1, np.nan)
    for cell in range(len(shapes)):
        if offsets[cell + 1] > offsets[cell]:
            shapes[cell], values[cell] = _numeral(text, offsets[cell], offsets[cell + 1])
    return shapes, values
