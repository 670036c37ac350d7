"""A fit that explains little, or whose residuals follow a pattern."""

from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from service.arrays import Floats
from service.model.model import Finding
from service.regression.estimation.fitter import Fitter
from service.regression.findings.fitted import Fitted, naming
from service.regression.spec import ADDITIVE
from service.runtime.kernels import MATRIX, VECTOR, kernel
from service.solver.families import Gaussian

# Curves are sought along this many columns, and products among this many.
_COLUMNS, _CROSSED = 40, 5
_BINS = 8


def underfitting(fitted: Fitted, r2: float) -> Finding | None:
    has_tried_curves = fitted.cv is not None and any(
        each.curve.estimator == ADDITIVE for each in fitted.cv.lowest
    )
    remedy = (
        "Look for other columns"
        if has_tried_curves
        else "Set `method` to `auto`, with no `degree`, `interactions` or `feature_maps`, so that "
        "curves and pairs are learned"
    )
    # Where the family fixes the noise, much of the deviance is beyond any model.
    is_noisy = not isinstance(fitted.family, Gaussian)
    if r2 < (0.01 if is_noisy else 0.1):
        weaker = ", or weaken the penalty" if fitted.alpha_was_given else ""
        return Finding(
            "underfitting",
            f"The model explains only {max(r2, 0):.0%} of the target's variation, even on its "
            f"training rows. More rows will not help. {remedy}{weaker}.",
        )
    rows = fitted.rows
    if r2 > 0.99 or len(rows) < 16 or has_tried_curves or not isinstance(fitted.fitter, Fitter):
        return None
    eta, residuals, weights = fitted.working(rows)
    encoder, columns = fitted.design.encoder, fitted.design.columns
    terms = np.sort(
        np.argsort(-np.abs(fitted.standardized[: len(encoder.plain)]), kind="stable")[:_COLUMNS]
    )
    x = rows.dense(terms, fitted.fitter.scaling.mean).T
    leading = np.argsort(-np.abs(fitted.standardized[terms]), kind="stable")[:_CROSSED].tolist()
    pairs = list(combinations(leading, 2))
    probes = np.array([*x, *(x[a] * x[b] for a, b in pairs), eta])
    straight, curved, extra = _patterns(probes, residuals, weights)
    # A product is itself the missing term, so what counts there is the line.
    curved[len(x) : -1], extra[len(x) : -1] = straight[len(x) : -1], 1
    if (
        fitted.alpha_was_given
        and fitted.train.n > 5 * fitted.estimate.model_freedom
        and straight[-1] > 0.25
    ):
        return Finding(
            "underfitting",
            f"The penalty holds the fit back: it causes {straight[-1]:.0%} of the training "
            "error. Lower alpha, or leave it out so that cross-validation chooses it.",
        )
    # Uneven weights leave fewer rows that count.
    shares = rows.weights / rows.weights.sum()
    left = np.maximum(1 / (shares @ shares) - extra - 2, 1)
    ratio = curved / np.maximum(extra, 1) / (np.maximum(1 - curved, 1e-12) / left)
    real = (
        (extra > 0)
        & (curved > (0.05 if is_noisy else 0.15))
        & (fdtrc(np.maximum(extra, 1), left, ratio) < 1e-4 / len(probes))
    )
    if not real.any():
        return None
    involved = [[at] for at in range(len(x))] + [list(pair) for pair in pairs] + [[]]
    names = [
        columns.numbers[encoder.plain[terms[at]]]
        for probe in np.flatnonzero(real)
        for at in involved[probe]
    ]
    return naming(
        "underfitting",
        f"The errors follow a curve along {'{}' if names else 'the predictions'} that the "
        f"model cannot bend to: {curved[real].max():.0%} of the training error. {remedy}.",
        names,
    )


@kernel(MATRIX, VECTOR, VECTOR, reorder=True)
def _patterns(probes: Floats, residuals: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """A lack-of-fit test's parts for each row of `probes`, which is (variables, rows).

    They are the share of the error that a line explains, the share that the means of 8 bins explain
    beyond it, and the degrees of freedom that those add.
    """
    count = len(probes)
    straight, curved, extra = np.zeros(count), np.zeros(count), np.zeros(count)
    total = weights.sum()
    errors = residuals - (weights * residuals).sum() / total
    squares = (weights * errors**2).sum()
    for at in range(count):
        x = probes[at]
        low, high, mean, spread, along = x[0], x[0], 0.0, 0.0, 0.0
        for i in range(len(x)):
            low, high = min(low, x[i]), max(high, x[i])
            mean += weights[i] * x[i]
        mean /= total
        if not (high > low and squares > 0):
            continue
        for i in range(len(x)):
            spread += weights[i] * (x[i] - mean) ** 2
            along += weights[i] * (x[i] - mean) * errors[i]
        slope = along / spread if spread > 0 else 0.0
        straight[at] = slope * along / squares
        bins, rate = np.zeros((3, _BINS)), _BINS / (high - low)
        for i in range(len(x)):
            place = min(_BINS - 1, int((x[i] - low) * rate))
            bins[0, place] += weights[i]
            bins[1, place] += weights[i] * (errors[i] - slope * (x[i] - mean))
            bins[2, place] += 1
        for place in range(_BINS):
            # A lone outlier is not a curve.
            if bins[2, place] > 1:
                curved[at] += bins[1, place] ** 2 / bins[0, place] / squares
                extra[at] += 1
        extra[at] = max(extra[at] - 2, 0)
    return straight, curved, extra
