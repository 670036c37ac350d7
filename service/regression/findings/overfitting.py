"""A fit that has learned noise."""

import numpy as np

from service.model.model import Finding
from service.regression.findings.fitted import Fitted


def overfitting(fitted: Fitted) -> Finding | None:
    train, n = fitted.train, fitted.train.n
    null_loss = fitted.fitter.null_loss
    if fitted.estimate.model_freedom < 0.05 * n:
        return None  # Too few numbers to learn noise with; a gap is an outlier, or drift.
    if fitted.held_out:
        (error, count), source = fitted.held_out, "On held-out rows the error is"
        ratio = 1.5 * (1 + 3 * np.sqrt(2 / count))
    else:
        # Generalized cross-validation, for want of held-out rows.
        left = 1 - fitted.estimate.model_freedom / n
        error = train.mean_deviance / left**2 if left > 0.5 / n else np.inf
        ratio, source = 2.5, "On new rows the error is estimated at"
    if error <= ratio * train.mean_deviance or error - train.mean_deviance <= 0.01 * null_loss:
        return None
    roles = (
        f"{source} {error:.3g}, against {train.mean_deviance:.3g} on the training rows"
        if np.isfinite(error)
        else "The model has as many free terms as rows, so it can fit any target"
    )
    penalty = "a penalty (`method: auto`)"
    if fitted.alpha:
        penalty = "a stronger penalty" + (
            "" if fitted.alpha_was_given else " (`selection: one_se`)"
        )
    return Finding(
        "overfitting",
        f"{roles}: it has learned noise. Get more rows, use {penalty}, or use fewer terms.",
    )
