"""Iterative refinement of least squares, with residuals and coefficients in double-double.

Each pass solves the seminormal equations for a correction (Björck 1987).
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.runtime.kernels import CODES, FLOAT, INDEX, MATRIX, VECTOR, kernel
from service.solver.least_squares import LeastSquares, RowReader
from service.solver.linalg.double_double import add, multiply
from service.solver.quadratic import Scaling
from service.solver.rows import Rows

_MAX_PASSES = 8
# Turning stable powers into raw coefficients can cancel many digits, so spare ones are needed.
_SETTLED = 1e-21


@dataclass(slots=True)
class Refined:
    """A slope for every term and then the intercept, each as `high + low`."""

    high: Floats
    low: Floats
    squared_error: float


def refine(solution: LeastSquares, scaling: Scaling, read_rows: RowReader) -> Refined:
    terms, inverse_scale = solution.terms, scaling.inverse_scale[solution.terms]
    zeros = np.zeros(len(scaling.origin))
    mean, mean_low = add(scaling.origin, zeros, scaling.shift, zeros)
    centre, centre_low = mean[terms] * scaling.intercept, mean_low[terms] * scaling.intercept
    high, low = zeros.copy(), zeros.copy()
    step, baseline = solution.coefficients, mean[-1] * scaling.intercept
    size, previous = np.abs(step).sum() + scaling.scale[-1], np.inf
    for _ in range(_MAX_PASSES):
        change, change_low = zeros.copy(), zeros.copy()
        change[terms] = step * inverse_scale
        change[-1], change_low[-1] = _intercept(baseline, centre, centre_low, change[terms])
        high, low = add(high, low, change, change_low)
        sums, sums_low = read_rows(
            lambda rows, high=high, low=low: _residual_sums(rows, high, low),  # type: ignore[misc]
            lambda left, right: add(*left, *right),
        )
        # Σ w·r·(term − mean), centred only now that there are digits to spare.
        shifted = multiply(-centre, -centre_low, sums[-2], sums_low[-2])
        gradient = add(sums[terms], sums_low[terms], *shifted)[0] * inverse_scale / scaling.weight
        step = solution.factor @ (gradient @ solution.factor)
        baseline = sums[-2] / scaling.weight * scaling.intercept
        moved = np.abs(step).sum() + abs(baseline)
        if not _SETTLED * size < moved < previous / 2:
            break
        previous = moved
    return Refined(high, low, float(sums[-1]))


def _residual_sums(rows: Rows, high: Floats, low: Floats) -> tuple[Floats, Floats]:
    rounding = np.zeros((0, 0)) if rows.rounding is None else rows.rounding
    return _sum_residuals(
        rows.matrix, rounding, rows.index, rows.columns, rows.codes, rows.y, rows.weights, high, low
    )


@kernel(FLOAT, VECTOR, VECTOR, VECTOR)
def _intercept(
    baseline: float, centre: Floats, centre_low: Floats, slopes: Floats
) -> tuple[float, float]:
    high, low = baseline, 0.0
    for j in range(len(slopes)):
        product, product_low = multiply(centre[j], centre_low[j], -slopes[j], 0.0)
        high, low = add(high, low, product, product_low)
    return high, low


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
        for j in range(p):
            r, r_low = add(r, r_low, parts[j], parts_low[j])
        for code in codes[i]:
            r, r_low = add(r, r_low, -high[code], -low[code])
        wr, wr_low = multiply(r, r_low, weights[i], 0.0)
        for j in range(p):
            product, product_low = multiply(x[j], x_low[j], wr, wr_low)
            sums[j], sums_low[j] = add(sums[j], sums_low[j], product, product_low)
        for code in codes[i]:
            sums[code], sums_low[code] = add(sums[code], sums_low[code], wr, wr_low)
        sums[-2], sums_low[-2] = add(sums[-2], sums_low[-2], wr, wr_low)
        sums[-1], sums_low[-1] = add(sums[-1], sums_low[-1], wr * r, 0.0)
    return sums, sums_low
