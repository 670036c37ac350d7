"""Held-out loss along alpha, for every estimator, on the same folds."""

import numpy as np

from service.arrays import Floats
from service.errors import InvalidError, NotConvergedError
from service.regression.estimation.design import overflow
from service.regression.estimation.fitter import Curve, Fitter
from service.regression.selection import grids
from service.regression.spec import Estimator, Search
from service.runtime.work import stage


def trace_curves(fitter: Fitter, search: Search) -> list[Curve]:
    with stage(0, 0.4):
        least_gain = fitter.resolution * fitter.null_loss
    if len(fitter.data.test_folds) < 2:
        raise InvalidError("too_few_rows", "The training rows fall in fewer than 2 folds.")
    pending = {each: _first_grid(fitter, each, search) for each in search.estimators}
    with stage(0.4, 0.9):
        curves = fitter.score_folds(pending)
    while search.alphas is None:
        further = {
            each: grids.extension(
                curves[each].alphas, curves[each].deviance.mean, search.n_alphas, least_gain
            )
            for each in pending
            if each in curves
        }
        pending = {each: alphas for each, alphas in further.items() if alphas is not None}
        if not pending:
            break
        try:
            extended = fitter.score_folds(pending)
        except NotConvergedError:
            break  # Nobody asked for these alphas, so the grid ends where it is still exact.
        for estimator, curve in extended.items():
            curves[estimator] = curves[estimator].joined(curve)
    if not all(np.isfinite(curve.deviance.mean).all() for curve in curves.values()):
        raise overflow()
    return list(curves.values())


def ends_too_soon(curve: Curve, search: Search, least_gain: float) -> bool:
    """Whether the best alpha is at an edge of the grid with the loss still falling."""
    window = max(1, search.n_alphas // 3) if search.alphas is None else None
    is_penalized = curve.alphas[curve.deviance.mean.argmin()] > 0
    return bool(is_penalized and grids.is_open(curve.deviance.mean, least_gain, window))


def _first_grid(fitter: Fitter, estimator: Estimator, search: Search) -> Floats:
    if not estimator.has_penalty:
        return np.zeros(1)
    if search.alphas is not None:
        return grids.descending(search.alphas)
    return grids.geometric(*fitter.alpha_range(estimator), search.n_alphas)
