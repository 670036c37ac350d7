"""Prediction intervals: exact for least squares with errors of one size, conformal for the rest."""

from math import ceil, floor

import numpy as np
from scipy.special import stdtrit

from service.arrays import Floats
from service.errors import InvalidError
from service.limits import MAX_INTERVAL_TERMS
from service.model.model import Calibration, Model, Widths
from service.solver.families import GAUSSIAN, Family

# Each side gets its own quantile if this many held-out rows lie beyond it.
_TAIL_ROWS = 2.5


def are_exact(model: Model) -> bool:
    return model.inference is not None and model.inference.factor is not None


def exact_bounds(
    model: Model, coverage: float, eta: Floats, deviations: Floats
) -> tuple[Floats, Floats]:
    """`deviations` holds each row's terms less their training means."""
    inference, n_terms = model.inference, len(model.slopes)
    assert inference is not None
    flat = np.frombuffer(inference.factor or b"", "<f8")
    factor = flat.reshape(n_terms, len(flat) // max(n_terms, 1))
    spread = (deviations + (model.mean - model.centre)) @ factor
    return _t_bounds(model, coverage, eta, (spread**2).sum(axis=1))


def narrowest_bounds(model: Model, coverage: float, eta: Floats) -> tuple[Floats, Floats]:
    """Those at the training means. Every row's exact bounds hold them, and cost far more."""
    return _t_bounds(model, coverage, eta, 0.0)


def _t_bounds(
    model: Model, coverage: float, eta: Floats, leverage: Floats | float
) -> tuple[Floats, Floats]:
    inference = model.inference
    assert inference is not None
    reach = stdtrit(inference.degrees_of_freedom, (1 + coverage) / 2) * inference.residual_std
    half_widths = reach * np.sqrt(1 + inference.mean_share + leverage)
    return model.loss.mean(eta - half_widths), model.loss.mean(eta + half_widths)


def conformal_bounds(model: Model, coverage: float, predicted: Floats) -> tuple[Floats, Floats]:
    if model.labels is not None:
        raise InvalidError(
            "no_intervals",
            "A binomial model predicts a probability, which already says how sure it is. Leave "
            "`interval` out.",
        )
    if (calibration := model.calibration) is None:
        raise InvalidError(
            "no_intervals",
            "This model has no held-out residuals to make intervals from. Fit it again with "
            "`test_fraction`, or let cross-validation choose alpha. (Least squares needs neither, "
            f"given more rows than terms and at most {MAX_INTERVAL_TERMS:,} terms.)",
        )
    low, high = _quantiles(calibration, coverage)
    if (widths := calibration.widths) is None:
        return predicted + low, predicted + high
    below, above = usual_sizes(model.loss, widths, predicted)
    lower, upper = predicted + low * below, predicted + high * above
    if model.loss == GAUSSIAN:
        return lower, upper
    # Where zeros are too common for the lower tail to hold them, the interval must.
    has_zeros = np.interp(predicted, widths.knots, widths.zeros) > (1 - coverage) / 2
    return np.where(has_zeros, 0.0, np.maximum(lower, 0)), upper


def usual_sizes(family: Family, widths: Widths, predicted: Floats) -> tuple[Floats, Floats]:
    """Of an error below each prediction, and of one above it."""
    root = np.sqrt(family.variance(predicted))
    if family != GAUSSIAN:
        # Nothing shows that relative errors go on shrinking, as for a far larger exposure.
        root *= np.maximum(predicted / max(widths.highest, 1e-300), 1) ** (1 - family.power / 2)
    below, above = (
        root * np.interp(predicted, widths.knots, side) for side in (widths.below, widths.above)
    )
    return below, above


def _quantiles(calibration: Calibration, coverage: float) -> tuple[float, float]:
    # A rank counts one more than the share alone would give, for the new row itself.
    n, quantiles, tail = calibration.n, calibration.quantiles, (1 - coverage) / 2
    count = len(quantiles)
    if calibration.widths is not None and count * tail >= _TAIL_ROWS - 1e-9:
        beyond = floor((n + 1) * tail + 1e-9)
        low, high = (
            quantiles[beyond * count // n - 1],
            quantiles[-(-(n + 1 - beyond) * count // n) - 1],
        )
        return min(float(low), 0.0), max(float(high), 0.0)
    rank = ceil((n + 1) * coverage - 1e-9)
    if rank > n:
        raise InvalidError(
            "no_intervals",
            f"{n} held-out rows support an interval of at most {n / (n + 1):.4f}. Ask for less, or "
            "hold out more rows.",
        )
    size = float(np.sort(np.abs(quantiles))[max(0, -(-rank * count // n) - 1)])
    return -size, size
