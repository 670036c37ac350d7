"""The held-out residuals that conformal intervals are made from."""

import numpy as np

from service.arrays import Floats
from service.model.model import Calibration
from service.regression.selection.choice import CrossValidation

_QUANTILES = 1_000


def calibrate(residuals: Floats, weights: Floats, cv: CrossValidation | None) -> Calibration | None:
    """From the hold-out's residuals or from the folds', whichever are more."""
    if cv and len((of_folds := cv.chosen.residuals())[0]) > len(residuals):
        residuals, weights = of_folds
    if not len(residuals):
        return None
    sizes = np.abs(residuals)
    order, count = np.argsort(sizes), min(len(sizes), _QUANTILES)
    reached = np.cumsum(weights[order])
    wanted = np.arange(1, count + 1) * (reached[-1] / count * (1 - 1e-12))
    return Calibration(len(sizes), sizes[order[np.searchsorted(reached, wanted)]])
