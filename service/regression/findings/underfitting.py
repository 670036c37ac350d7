"""A fit that explains little, or whose residuals follow a pattern."""

from itertools import combinations

import numpy as np
from scipy.special import fdtrc

from service.arrays import Floats, Ints
from service.model.model import Finding
from service.regression.estimation.fitter import Fitter
from service.regression.findings.fitted import Fitted, naming
from service.regression.spec import ADDITIVE
from service.runtime.kernels import INDEX, MATRIX, VECTOR, kernel
from service.solver.families import Gaussian

# Curves are sought along this many columns, and products among this many.
_COLUMNS, _CROSSED = 40, 5
_BINS = 8
# A curve large enough to report is plain in this many rows.
_ROWS = 1_500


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
    encoder, columns, eta = fitted.design.encoder, fitted.design.columns, fitted.linear
    if len(rows) > _ROWS:  # Chosen along the fit, so that the order of the rows does not matter.
        chosen = np.sort(eta.argsort()[np.arange(_ROWS) * len(rows) // _ROWS])
        rows, eta = rows[chosen], eta[chosen]
    largest = np.argsort(-np.abs(fitted.standardized[: len(encoder.plain)]), kind="stable")
    terms = np.sort(largest[:_COLUMNS])
    pairs = list(combinations(np.searchsorted(terms, largest[:_CROSSED]).tolist(), 2))
    probes = _probes(
        rows.dense(terms, fitted.fitter.scaling.mean), np.array(pairs, np.int64).ravel(), eta
    )
    # On the link's scale, with weights that even out the sizes of the residuals.
    information = np.maximum(fitted.family.information(eta), 1e-12)
    residuals = fitted.family.derivatives(rows.target, eta)[0] / information
    straight, curved, extra = _patterns(probes, residuals, rows.weights * information)
    # A product is itself the missing term, so what counts there is the line.
    curved[len(terms) : -1], extra[len(terms) : -1] = straight[len(terms) : -1], 1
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
    real = (extra > 0) & (curved > (0.05 if is_noisy else 0.15))
    if real.any():
        real &= _chance(curved, extra, rows.weights) < 1e-4 / len(probes)
    if not real.any():
        return None
    involved = [[at] for at in range(len(terms))] + [list(pair) for pair in pairs] + [[]]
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


def _chance(curved: Floats, extra: Floats, weights: Floats) -> Floats:
    """Of so large a share, by the F test. Uneven weights leave fewer rows that count."""
    shares, extra = weights / weights.sum(), np.maximum(extra, 1)
    left = np.maximum(1 / (shares @ shares) - extra - 2, 1)
    return np.asarray(fdtrc(extra, left, curved / extra / (np.maximum(1 - curved, 1e-12) / left)))


@kernel(MATRIX, INDEX, VECTOR)
def _probes(x: Floats, pairs: Ints, eta: Floats) -> Floats:
    """As rows: each column of `x`, the product of each two in `pairs`, and `eta`."""
    n, width = x.shape
    probes = np.empty((width + len(pairs) // 2 + 1, n))
    for i in range(n):
        for j in range(width):
            probes[j, i] = x[i, j]
        probes[-1, i] = eta[i]
    for at in range(len(pairs) // 2):
        first, second = probes[pairs[2 * at]], probes[pairs[2 * at + 1]]
        for i in range(n):
            probes[width + at, i] = first[i] * second[i]
    return probes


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
            own = np.uint64(min(_BINS - 1, int((x[i] - low) * rate)))
            bins[0, own] += weights[i]
            bins[1, own] += weights[i] * (errors[i] - slope * (x[i] - mean))
            bins[2, own] += 1
        for place in range(_BINS):
            # A lone outlier is not a curve.
            if bins[2, place] > 1:
                curved[at] += bins[1, place] ** 2 / bins[0, place] / squares
                extra[at] += 1
        extra[at] = max(extra[at] - 2, 0)
    return straight, curved, extra
