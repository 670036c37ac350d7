"""Prediction intervals: exact for least squares, conformal for the rest."""

from math import ceil

import numpy as np
from scipy.special import stdtrit

from service.arrays import Floats
from service.errors import InvalidError
from service.limits import MAX_INTERVAL_TERMS
from service.model.model import Calibration, Model


def are_exact(model: Model) -> bool:
    return model.inference is not None and model.inference.factor is not None


def exact_half_widths(model: Model, coverage: float, offsets: Floats) -> Floats:
    """`offsets` holds each row's terms less their training means."""
    inference, n_terms = model.inference, len(model.slopes)
    assert inference is not None
    flat = np.frombuffer(inference.factor or b"", "<f8")
    factor = flat.reshape(n_terms, len(flat) // max(n_terms, 1))
    spread = (offsets + (model.mean - model.centre)) @ factor
    reach = stdtrit(inference.degrees_of_freedom, (1 + coverage) / 2) * inference.residual_std
    return np.asarray(reach * np.sqrt(1 + inference.mean_share + (spread**2).sum(axis=1)))


def conformal_half_width(calibration: Calibration | None, coverage: float) -> float:
    if calibration is None:
        raise InvalidError(
            "no_intervals",
            "This model has no held-out residuals to make intervals from. Fit it again with "
            "`test_fraction`, or let cross-validation choose alpha. (Least squares needs neither, "
            f"given more total weight than terms and at most {MAX_INTERVAL_TERMS:,} terms.)",
        )
    # One more than the share alone would give, for the new row itself.
    n, quantiles = calibration.n, calibration.quantiles
    rank = ceil((n + 1) * coverage - 1e-9)
    if rank > n:
        raise InvalidError(
            "no_intervals",
            f"{n} held-out rows support an interval of at most {n / (n + 1):.4f}. Ask for less, or "
            "hold out more rows.",
        )
    return float(quantiles[max(0, -(-rank * len(quantiles) // n) - 1)])
