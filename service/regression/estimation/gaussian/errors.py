"""Squared errors of a path's fits: from rows, or from their moments where that is accurate."""

from functools import partial
from operator import add

import numpy as np

from service.arrays import Floats
from service.regression.data.splits import FoldRange
from service.regression.estimation.design import Design
from service.regression.estimation.predictors import PathPredictor
from service.runtime.kernels import FLOAT, MATRIX, OUT_MATRIX, VECTOR, kernel
from service.solver.moments import Moments
from service.solver.rows import Rows

# An error from moments that is this small beside the sums behind it has lost too many digits.
_CANCELLED = 1e-6


def residuals_of(fits: PathPredictor, rows: Rows) -> Floats:
    """Of shape (rows, fits)."""
    scaling = fits.scaling
    origin, shift = (scaling.origin[-1], scaling.shift[-1]) if scaling.intercept else (0.0, 0.0)
    return _taken_from(rows.y, origin, shift, fits.deviations(rows))


@kernel(VECTOR, FLOAT, FLOAT, OUT_MATRIX, brief=True)
def _taken_from(y: Floats, origin: float, shift: float, deviations: Floats) -> Floats:
    for i in range(len(y)):
        centred, row = (y[i] - origin) - shift, deviations[i]
        for at in range(len(row)):
            row[at] = centred - row[at]
    return deviations


@kernel(MATRIX, VECTOR, brief=True)
def sums_of_squares(residuals: Floats, weights: Floats) -> Floats:
    """Σ w·residual² for each fit."""
    sums = np.zeros(residuals.shape[1])
    for i in range(len(weights)):
        weight, row = weights[i], residuals[i]
        for at in range(len(row)):
            sums[at] += weight * row[at] * row[at]
    return sums


def squared_errors(
    fits: PathPredictor, design: Design, folds: FoldRange, moments: Moments | None
) -> Floats:
    """Σ w·residual² over these folds for each fit. Rows are read if the fit is near perfect."""
    errors = None if moments is None else _from_moments(fits, moments)
    return design.reduce(folds, partial(_from_rows, fits), add) if errors is None else errors


def _from_rows(fits: PathPredictor, rows: Rows) -> Floats:
    total = np.zeros(len(fits.slopes))
    for tile in fits.tiles(rows):
        total += sums_of_squares(residuals_of(fits, tile), tile.weights)
    return total


def _from_moments(fits: PathPredictor, moments: Moments) -> Floats | None:
    scaling = fits.scaling
    if scaling.intercept:
        offset = (moments.origin - scaling.origin) + (moments.shift - scaling.shift)
    else:
        offset = moments.origin + moments.shift
    mean_errors = offset[-1] - fits.slopes @ offset[fits.terms]
    errors, size = moments.squared_errors(fits.terms, fits.slopes, mean_errors)
    return errors if (errors >= _CANCELLED * size).all() else None
