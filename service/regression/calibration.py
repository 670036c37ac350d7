"""What conformal intervals are made from: held-out residuals, divided by their usual size."""

from math import sqrt

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.model.intervals import usual_sizes
from service.model.model import Calibration, Widths
from service.regression.data.training_data import TrainingData
from service.regression.estimation.estimate import Estimate
from service.regression.selection.choice import Choice
from service.runtime.kernels import FLOAT, INDEX, INT, MATRIX, VECTOR, kernel
from service.solver.families import GAUSSIAN, Family, Tweedie

_QUANTILES = 1_000
# Sizes are learned in up to this many bins of the prediction, with at least this many rows in each.
_BINS, _BIN_ROWS = 10, 60
_COMMON_ZEROS = 0.1
_FEW_ROWS = 100
# Errors that go forward in time come in runs of about this many.
_DRIFT = 10


# Predictions, with their targets and weights.
Predicted = tuple[Floats, Floats, Floats]


def calibration_of(
    data: TrainingData,
    estimate: Estimate,
    folds: Choice | None,
    trained: Predicted,
    tested: Predicted,
) -> Calibration | None:
    """None where the model has t intervals, or can have none."""
    family, inference = data.family, estimate.inference
    if family.name == "binomial":
        return None
    is_exact = inference is not None and inference.factor is not None
    if folds and data.splits.forward and not (is_exact and data.spec.covariance == "classical"):
        # The first folds were trained on so little that their errors would mislead.
        of_folds = folds.held_out()
        later = len(of_folds[0]) - max(_FEW_ROWS, 2 * len(of_folds[0]) // 3)
        predicted, y, weights = (
            np.append(a[max(later, 0) :], b) for a, b in zip(of_folds, tested, strict=True)
        )
        if len(y) >= 20 or not is_exact:
            return _calibrate(family, predicted, y, weights, drifts=True)
    if is_exact:
        return None
    if folds:
        return _calibrate(family, *max(tested, folds.held_out(), key=lambda each: len(each[0])))
    n, freedom = estimate.scores.train.n, estimate.model_freedom
    if len(tested[0]) < _FEW_ROWS and (inference or family != GAUSSIAN) and freedom <= n / 2 + 1:
        # Training residuals will do for so simple a fit, widened by what it took from them.
        return _calibrate(family, *trained, inflation=np.sqrt((n + freedom) / max(n - freedom, 1)))
    return _calibrate(family, *tested) if len(tested[0]) else None


def _calibrate(
    family: Family,
    predicted: Floats,
    y: Floats,
    weights: Floats,
    inflation: float = 1.0,
    drifts: bool = False,
) -> Calibration:
    residuals, is_zero = (y - predicted) * inflation, (y == 0) & isinstance(family, Tweedie)
    widths = _widths(family, predicted, residuals, weights, is_zero, _DRIFT if drifts else 1)
    scaled = _scaled(residuals, *usual_sizes(family, widths, predicted))
    count = min(len(scaled), _QUANTILES)
    quantiles = _quantiles(scaled, weights, count)
    # Where zeros are common they cut the lower tail short, so it is learned from the other rows.
    if (
        widths.zeros.max() >= _COMMON_ZEROS
        and (uncut := np.interp(predicted, widths.knots, widths.zeros) < _COMMON_ZEROS).any()
    ):
        quantiles[: count // 2] = _quantiles(scaled[uncut], weights[uncut], count)[: count // 2]
    if drifts and family == GAUSSIAN:  # Which way the errors leaned says little of how they will.
        quantiles = _quantiles(np.append(scaled, -scaled), np.append(weights, weights), count)
    return Calibration(len(scaled), quantiles, widths)


@kernel(VECTOR, VECTOR, VECTOR)
def _scaled(residuals: Floats, below: Floats, above: Floats) -> Floats:
    return np.nan_to_num(residuals / np.where(residuals < 0, below, above))


def _quantiles(values: Floats, weights: Floats, count: int) -> Floats:
    order = values.argsort()
    reached = weights[order].cumsum()
    wanted = np.arange(1, count + 1) * (reached[-1] / count * (1 - 1e-12))
    return np.asarray(values[order[reached.searchsorted(wanted)]])


def _widths(
    family: Family, predicted: Floats, residuals: Floats, weights: Floats, is_zero: Mask, run: int
) -> Widths:
    """`run` is how many rows count as one, because their errors come together."""
    order = predicted.argsort()
    n_bins = max(1, int(min(sqrt(len(order) / _BIN_ROWS) * 1.5, _BINS, len(order) // _BIN_ROWS)))
    spreads = np.sqrt(np.maximum(family.variance(predicted), 1e-300))
    totals, means, noise = _by_bin(
        order, n_bins, predicted, residuals / spreads, weights, is_zero.astype(float)
    )
    knots, below, above, zeros = _shrunk(totals, means, 2 * run * noise)
    return Widths(knots, below, above, zeros, float(predicted[order[-1]]))


@kernel(VECTOR, MATRIX, FLOAT)
def _shrunk(totals: Floats, means: Floats, noise: float) -> Floats:
    """The bins' `means`, with only as much of their errors' differences as is beyond chance."""
    overall = (means[1] * totals).sum(), (means[2] * totals).sum()
    found = (((means[1] - overall[0]) ** 2 + (means[2] - overall[1]) ** 2) * totals).sum()
    real = max(0.0, 1 - noise / found) if found > 0 else 0.0
    bins, count = means.copy(), 0
    for at in np.argsort(means[0], kind="mergesort"):
        if count and means[0, at] == bins[0, count - 1]:
            continue
        # One size for both sides, apart from how the bins differ: the quantiles hold the rest.
        below = (overall[0] + (means[1, at] - overall[0]) * real) / max(overall[0], 1e-300)
        above = (overall[1] + (means[2, at] - overall[1]) * real) / max(overall[1], 1e-300)
        least = max(0.02, 0.05 * (max(below, 0.02) + max(above, 0.02)))
        bins[0, count], bins[3, count] = means[0, at], means[3, at]
        bins[1, count], bins[2, count] = max(below, least), max(above, least)
        count += 1
    return bins[:, :count].copy()


@kernel(INDEX, INT, VECTOR, VECTOR, VECTOR, VECTOR)
def _by_bin(
    order: Ints, n_bins: int, predicted: Floats, errors: Floats, weights: Floats, is_zero: Floats
) -> tuple[Floats, Floats, float]:
    """Each bin's share of the weight; its mean prediction, error below, error above and share of
    zeros; and how far those errors would differ among the bins by chance."""
    n, unit, heaviest = len(order), 0.0, weights.max()
    for error in errors:
        unit = max(unit, abs(error)) if np.isfinite(error) else unit
    totals, means, sides = np.zeros(n_bins), np.zeros((4, n_bins)), np.zeros((2, n))
    for at in range(n_bins):
        for i in order[at * n // n_bins : (at + 1) * n // n_bins]:
            if errors[i] != 0 and not np.isnan(errors[i]):
                sides[int(errors[i] > 0), i] = min(abs(errors[i]) / unit, 1.0)
            weight = weights[i] / heaviest
            totals[at] += weight
            for row, value in enumerate((predicted[i], sides[0, i], sides[1, i], is_zero[i])):
                means[row, at] += weight * value
    whole, noise = totals.sum(), 0.0
    for side in range(2):
        overall = means[1 + side].sum() / whole
        for i in range(n):
            noise += ((sides[side, i] - overall) * weights[i] / heaviest) ** 2
    return totals / whole, means / totals, noise / whole**2 * (n_bins - 1)
