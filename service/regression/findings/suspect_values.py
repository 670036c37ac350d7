"""Numbers such as -999, which were read as written but probably stand for a gap."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from service.arrays import Floats, Ints
from service.columns.cells import label_of
from service.model.model import Finding
from service.regression.data.training_data import TrainingData
from service.regression.estimation.metrics import Scores
from service.regression.findings.fitted import MAX_FINDINGS_OF_A_KIND, naming
from service.runtime.kernels import INDEX, MATRIX, VECTOR, kernel

# All nines but perhaps the last digit, three or more sevens or eights, or the end of a data type.
_CODE = re.compile(
    r"-?(?:9{2,}[5-8]?(?:\.9+)?|8{3,}|7{3,}|3276[78]|65535|214748364[78]|[\d.]+e\+[2-9]\d)"
)
_DATES = dict(
    zip(
        (-719162.0, -25569.0, -25567.0, 2932896.0),
        ("0001-01-01", "1899-12-30", "1900-01-01", "9999-12-31"),
        strict=True,
    )
)


def suspect_values(data: TrainingData, scores: Scores) -> Iterator[Finding]:
    """Each column's least and greatest values are set beside the rest of the subsample."""
    subsample, names = data.subsample, [*data.columns.numbers, data.spec.target]
    values, rows = subsample.values, subsample.index(data.splits.training)
    low, high = np.append(scores.low, scores.y_range[0]), np.append(scores.high, scores.y_range[1])
    found = defaultdict(list)
    for at, value, is_far in _apart(values.matrix, values.columns, subsample.y, rows, low, high):
        if data.columns.reading(names[at]).kind == "date":
            spelled = _DATES.get(np.floor(value)) if is_far else None
        else:
            spelled = label_of(value)
            column = (
                values.matrix[rows, values.columns[at]]
                if at < len(values.columns)
                else subsample.y[rows]
            )
            spelled = spelled if _is_code(spelled, value, column, is_far) else None
        if spelled:
            found[spelled].append(names[at])
    for spelled, columns in islice(found.items(), MAX_FINDINGS_OF_A_KIND):
        yield naming(
            "suspect_value",
            f"The value {spelled} lies far from all others in {{}}, and was fitted as it stands. "
            "If "
            "it means that the value is missing, list it in `missing_values` and fit again.",
            columns,
        )


def _is_code(spelled: str, value: float, column: Floats, is_far: bool) -> bool:
    others = np.unique(column[(column != value) & (column == column)])
    if _CODE.fullmatch(spelled) and is_far:
        return True
    if not (value < 0 and value.is_integer() and np.count_nonzero(column == value) > 1):
        return False
    # A repeated negative number, far away or else alone among many positive ones.
    if is_far:
        return len(others) > 2
    return (
        len(others) >= 20 and others[0] >= 0 and others[0] - value > 20 * np.median(np.diff(others))
    )


@kernel(MATRIX, INDEX, VECTOR, INDEX, VECTOR, VECTOR)
def _apart(
    matrix: Floats, columns: Ints, y: Floats, rows: Ints, low: Floats, high: Floats
) -> list[tuple[int, float, bool]]:
    """The extremes that are far from the rest of their column, or are its one negative value."""
    found = [(0, 0.0, False) for _ in range(0)]
    for j in range(len(low)):
        for extreme in (low[j], high[j]):
            is_round = extreme == np.floor(extreme) or abs(extreme) >= 99
            if not (is_round and (extreme < 0 or extreme >= 99)):
                continue
            least, most = np.inf, -np.inf
            for i in rows:
                value = matrix[i, columns[j]] if j < len(columns) else y[i]
                if abs(value - extreme) > 0.011 * abs(extreme):  # -998 may stand beside -999.
                    least, most = min(least, value), max(most, value)
            is_far = max(least - extreme, extreme - most) > 2 * (most - least) > 0
            if is_far or extreme < 0 <= least < most:
                found.append((j, extreme, is_far))
    return found
