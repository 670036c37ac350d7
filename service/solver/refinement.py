"""Iterative refinement of least squares, with residuals and coefficients in double-double.

Each pass solves the seminormal equations for a correction (Björck 1987).
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.runtime.double_double import add, multiply, two_sum
from service.runtime.kernels import CODES, FLOAT, INDEX, MATRIX, VECTOR, kernel
from service.solver.least_squares import LeastSquares, RowReader
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

_MAX_PASSES = 8
# Turning stable powers into raw coefficients can cancel many digits, so spare ones are needed.
_SETTLED = 1e-21
# A step this small shows that each gains more than half the digits, so it needs no pass after it.
_SLIGHT = 1e-13


@dataclass(slots=True)
class Refined:
    """A slope for every term and then the intercept, each as `high + low`."""

    high: Floats
    low: Floats
    squared_error: float


def refine(solution: LeastSquares, scaling: Scaling, read_rows: RowReader) -> Refined:
    terms, inverse_scale = solution.terms, scaling.inverse_scale[solution.terms]
    high, low = np.zeros((2, len(scaling.origin)))
    mean, mean_low = two_sum(scaling.origin, scaling.shift) if scaling.intercept else (high, low)
    centre, centre_low = mean[terms], mean_low[terms]
    step, baseline = solution.coefficients, mean[-1]
    size, previous = np.abs(step).sum() + scaling.scale[-1], np.inf
    for _ in range(_MAX_PASSES):
        high, low = _moved(high, low, terms, step * inverse_scale, baseline, centre, centre_low)
        sums, sums_low = read_rows(
            lambda rows, high=high, low=low: _residual_sums(rows, high, low),  # type: ignore[misc]
            lambda left, right: add(*left, *right),
        )
        gradient = _centred(sums, sums_low, terms, centre, centre_low) * inverse_scale
        step = solution.inverse_times(gradient / scaling.weight)
        baseline = sums[-2] / scaling.weight * scaling.intercept
        moved = np.abs(step).sum() + abs(baseline)
        if not _SETTLED * size < moved < previous / 2:
            break
        if moved < _SLIGHT * min(size, np.sqrt(sums[-1] / scaling.weight)):
            high, low = _moved(high, low, terms, step * inverse_scale, baseline, centre, centre_low)
            break
        previous = moved
    return Refined(high, low, float(sums[-1]))


def _residual_sums(rows: Rows, high: Floats, low: Floats) -> tuple[Floats, Floats]:
    rounding = np.zeros((0, 0)) if rows.rounding is None else rows.rounding
    return _sum_residuals(
        rows.matrix, rounding, rows.index, rows.columns, rows.codes, rows.y, rows.weights, high, low
    )


@kernel(VECTOR, VECTOR, INDEX, VECTOR, FLOAT, VECTOR, VECTOR)
def _moved(
    high: Floats, low: Floats, terms: Ints, slopes: Floats, baseline: float, centre: Floats,
    centre_low: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    """With `slopes` added on these terms, and `baseline` to the prediction at their centre."""
    new, new_low = high.copy(), low.copy()
    new[-1], new_low[-1] = add(high[-1], low[-1], baseline, 0.0)
    for j, term in enumerate(terms):
        new[term], new_low[term] = add(high[term], low[term], slopes[j], 0.0)
        product, product_low = multiply(centre[j], centre_low[j], -slopes[j], 0.0)
        new[-1], new_low[-1] = add(new[-1], new_low[-1], product, product_low)
    return new, new_low


@kernel(VECTOR, VECTOR, INDEX, VECTOR, VECTOR)
def _centred(
    sums: Floats, sums_low: Floats, terms: Ints, centre: Floats, centre_low: Floats
) -> Floats:
    """Σ w·r·(term − centre), centred only now that there are digits to spare."""
    found = np.empty(len(terms))
    for j, term in enumerate(terms):
        shift, shift_low = multiply(-centre[j], -centre_low[j], sums[-2], sums_low[-2])
        found[j] = add(sums[term], sums_low[term], shift, shift_low)[0]
    return found


@kernel(MATRIX, MATRIX, INDEX, INDEX, CODES, VECTOR, VECTOR, VECTOR, VECTOR)
def _sum_residuals(
    matrix: Floats, rounding: Floats, index: Ints, columns: Ints, codes: Codes, y: Floats,
    weights: Floats, high: Floats, low: Floats,
) -> tuple[Floats, Floats]:  # fmt: skip
    """Σ w·r·term for each term, then Σ w·r, then Σ w·r²."""
    p = len(columns)
    sums, sums_low = np.zeros(len(high) + 1), np.zeros(len(high) + 1)
    x, x_low, parts, parts_low = np.zeros(p), np.zeros(p), np.zeros(p), np.zeros(p)
    for i in range(len(index)):
        for j in range(p):
            x[j] = matrix[index[i], columns[j]]
            if len(rounding):
                x_low[j] = rounding[index[i], columns[j]]
        for j in range(p):
            parts[j], parts_low[j] = multiply(x[j], x_low[j], -high[j], -low[j])
        r, r_low = add(y[i], 0.0, -high[-1], -low[-1])
        for j in range(p):  # The errors are summed apart, so each step waits for one addition.
            r, error = two_sum(r, parts[j])
            r_low += error + parts_low[j]
        r, r_low = two_sum(r, r_low)
        for k in range(codes.shape[1]):
            code = codes[i, k]
            r, r_low = add(r, r_low, -high[code], -low[code])
        wr, wr_low = multiply(r, r_low, weights[i], 0.0)
        for j in range(p):
            product, product_low = multiply(x[j], x_low[j], wr, wr_low)
            sums[j], sums_low[j] = add(sums[j], sums_low[j], product, product_low)
        for k in range(codes.shape[1]):
            code = codes[i, k]
            sums[code], sums_low[code] = add(sums[code], sums_low[code], wr, wr_low)
        sums[-2], sums_low[-2] = add(sums[-2], sums_low[-2], wr, wr_low)
        sums[-1], sums_low[-1] = add(sums[-1], sums_low[-1], wr * r, 0.0)
    return sums, sums_low
