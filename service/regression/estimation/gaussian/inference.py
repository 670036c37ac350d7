"""Classical standard errors of least squares."""

import numpy as np

from service.features.raw_units import RawUnits
from service.limits import MAX_INTERVAL_TERMS
from service.model.model import Inference
from service.regression.estimation.gaussian.fold_solver import FoldSolver
from service.regression.estimation.predictors import seen_terms


def standard_errors(
    full: FoldSolver, raw_units: RawUnits, squared_error: float
) -> Inference | None:
    """Weights count rows: a weight of 2 adds two to the degrees of freedom."""
    solution, scaling = full.least_squares, full.scaling
    rank = solution.factor.shape[1]
    freedom = scaling.weight - rank - scaling.intercept
    if freedom < 1e-9 * scaling.weight or full.penalties.signs.any():
        return None
    kept = seen_terms(full.design.encoder, scaling)
    residual_std = float(np.sqrt(squared_error / freedom))
    # (terms + 1, rank): the slopes and then the intercept, as combinations of independent errors.
    factor = np.zeros((len(scaling.origin), rank))
    factor[solution.terms] = solution.factor
    factor *= (scaling.inverse_scale / np.sqrt(scaling.weight))[:, None]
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
