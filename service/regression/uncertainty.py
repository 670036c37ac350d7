"""How sure a fit is: standard errors for least squares, held-out residuals for the rest."""

import numpy as np

from service.compiled import Floats
from service.limits import MAX_INTERVAL_TERMS
from service.regression.estimate import Estimate
from service.regression.model import Calibration, Inference
from service.regression.selection import Validation
from service.regression.training import Training

_QUANTILES = 1_000


def infer(whole: Training, estimate: Estimate, mse: float) -> Inference | None:
    """Weights count rows: a weight of 2 adds two to the degrees of freedom."""
    solution, scaling = whole.least_squares, whole.problem.scaling
    rank = solution.factor.shape[1]
    freedom = scaling.weight - rank - scaling.intercept
    if freedom < 1e-9 * scaling.weight or whole.objective.signs.any():
        return None
    raw_units, kept, squared_error = estimate.raw_units, whole.seen_terms, estimate.squared_error
    squared_error = mse * scaling.weight if squared_error is None else squared_error
    residual_std = float(np.sqrt(squared_error / freedom))
    # The slopes, and then the intercept, as combinations of independent errors.
    factor = np.zeros((len(scaling.origin), rank))
    factor[solution.terms] = solution.factor
    factor *= (scaling.unit / np.sqrt(scaling.weight))[:, None]
    factor[-1] = -scaling.centre[:-1] @ factor[:-1]
    raw = raw_units.apply(factor) if raw_units.entries else factor
    variances = np.einsum("ij,ij->i", raw, raw)
    mean_share = scaling.intercept / scaling.weight
    std_errors = np.full(len(variances) - 1, -1.0)
    std_errors[solution.terms] = residual_std * np.sqrt(variances[solution.terms])
    std_errors[solution.dependent] = -1
    std_errors[~np.isfinite(std_errors)] = -1
    intercept_error = residual_std * float(np.sqrt(mean_share + variances[-1]))
    return Inference(
        residual_std,
        float(freedom),
        std_errors[kept],
        intercept_error if scaling.intercept and np.isfinite(intercept_error) else None,
        mean_share,
        factor[:-1][kept].astype("<f8").tobytes() if kept.sum() <= MAX_INTERVAL_TERMS else None,
    )


def calibrate(
    residuals: Floats, weights: Floats, validation: Validation | None
) -> Calibration | None:
    """From the hold-out's residuals or from the folds', whichever are more."""
    if validation and len((of_folds := validation.chosen.residuals())[0]) > len(residuals):
        residuals, weights = of_folds
    if not len(residuals):
        return None
    sizes = np.abs(residuals)
    order, count = np.argsort(sizes), min(len(sizes), _QUANTILES)
    reached = np.cumsum(weights[order])
    wanted = np.arange(1, count + 1) * (reached[-1] / count * (1 - 1e-12))
    return Calibration(len(sizes), sizes[order[np.searchsorted(reached, wanted)]])
