"""Numbers as people write them: 1,234.5 and 1.234,5 and $12 and (3) and 7%."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats
from service.columns.cells import matches

_CURRENCY = "[$€£¥₹]"
_SPACE = "[ \u00a0\u202f\u2009]"
_DRESSING = [
    ("[−–]", "-"),
    (rf"^{_CURRENCY}{_SPACE}*-$", "0"),
    (rf"^([-+(]?){_CURRENCY}{_SPACE}*|{_SPACE}*{_CURRENCY}$", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (rf"{_SPACE}*%$", "e-2"),
]


def undressed(values: pa.Array) -> pa.Array:
    """Without currency signs, percent signs and accountants' negatives."""
    if matches(values, rf"{_CURRENCY}|[−–(%]|-$").any():
        for pattern, replacement in _DRESSING:
            values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def parse_numbers(values: pa.Array, mark: str) -> Floats:
    """Undressed values read with this decimal mark; NaN for those that are not numbers."""
    separator = rf"(?:{_SPACE}|['’{',' if mark == '.' else '.'}])"
    grouped = (
        rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    )
    point = f"[{mark}]"
    pattern = rf"^[-+]?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?$"
    valid = matches(values, pattern)
    plain = values.filter(valid)
    if matches(plain, separator).any():
        plain = pc.replace_substring_regex(plain, separator, "")
    if mark == ",":
        plain = pc.replace_substring(plain, ",", ".")
    numbers = np.full(len(values), np.nan)
    numbers[valid] = plain.cast(pa.float64()).to_numpy()
    return numbers
