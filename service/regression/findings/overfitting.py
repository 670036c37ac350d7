"""A fit that has learned noise."""

import numpy as np

from service.model.model import Finding
from service.regression.findings.fitted import Fitted


def overfitting(fitted: Fitted, excused: float) -> Finding | None:
    """`excused` is the share of the held-out loss that a few influential rows cause."""
    train, n, freedom = fitted.train.mean_deviance, fitted.train.n, fitted.estimate.model_freedom
    data = fitted.design.data
    if data.spec.weight_kind == "frequency":
        n = max(n, int(data.fold_weights[:-1].sum()))
    if freedom < 0.05 * n:
        return None  # Too few numbers to learn noise with; a gap is an outlier, or drift.
    is_tuned = fitted.cv is not None and (fitted.alpha > 0 or fitted.estimate.additive is not None)
    if fitted.held_out:
        (error, count), source = fitted.held_out, "On held-out rows the typical error is"
        # A penalty that was chosen for its held-out error leaves some gap, and rightly.
        ratio = (2.5 if is_tuned else 1.5) * chance_factor(count)
    else:
        # Generalized cross-validation, for want of held-out rows.
        left = 1 - freedom / n
        error = train / left**2 if left > 0.5 / n else np.inf
        ratio, source = 2.5, "On new rows the typical error is estimated at"
    if error * (1 - excused) <= ratio * train or error - train <= 0.01 * fitted.fitter.null_loss:
        return None
    seen = (
        f"{source} {fitted.quoted(error)}, against {fitted.quoted(train)} on the training rows"
        if np.isfinite(error)
        else "The model has as many free terms as rows, so it can fit any target"
    )
    if is_tuned:
        advice = "Its penalty is already the best that was found. More rows would help"
    elif fitted.alpha:
        advice = "Leave `alpha` out, so that cross-validation chooses it"
    else:
        advice = "Set `method` to `linear`, which adds a penalty, or get more rows"
    return Finding("overfitting", f"{seen}: it has learned noise. {advice}.")


def chance_factor(n_rows: int) -> float:
    """How many times too large the mean loss of so many rows can be by chance."""
    return float(1 + 3 * np.sqrt(2 / n_rows))
