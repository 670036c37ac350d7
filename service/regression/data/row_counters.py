"""Columns that only count the rows."""

import re
from collections.abc import Sequence

import numpy as np

from service.arrays import Floats, Ints
from service.columns.values import Values
from service.runtime.kernels import INDEX, MATRIX, kernel

_LEAST_ROWS = 10
_NAMES = re.compile(
    r"(?i:(?:^|[\W_])(?:id|idx|index|key|no|nr|row|rowid|rownum|rownames|obs|serial)\W*$)|[a-z]I[dD]$|^#$"
)


def row_counters(names: Sequence[str], values: Values, y: Floats) -> list[str]:
    """Whole numbers that rise from row to row, and are named like an id or follow a sorted target.

    With neither sign, x = 1…n is as likely to be a real feature.
    """
    rising = _rising(values.matrix, values.columns).tolist()
    if not rising or len(y) < _LEAST_ROWS:
        return []
    steps = np.diff(y[y == y])
    has_others = len(rising) < len(values.columns) + values.codes.shape[1]
    is_sorted = (
        has_others and len(y) >= 2 * _LEAST_ROWS and ((steps >= 0).all() or (steps <= 0).all())
    )
    ends = values.matrix[[[0], [-1]], values.columns[rising]].T.tolist()
    return [
        names[at]
        for at, (first, last) in zip(rising, ends, strict=True)
        if _NAMES.search(names[at])
        or (is_sorted and first in (0, 1) and last - first == len(y) - 1)
    ]


@kernel(MATRIX, INDEX)
def _rising(matrix: Floats, columns: Ints) -> Ints:
    rises = np.ones(len(columns), np.bool_)
    for j, column in enumerate(columns):
        for i in range(1, len(matrix)):
            value = matrix[i, column]
            if not (value > matrix[i - 1, column] and value == np.floor(value)):
                rises[j] = False
                break
    return np.flatnonzero(rises)
