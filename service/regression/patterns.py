"""How much of a fit's error follows a line, or a curve, in some variable."""

import numpy as np

from service.compiled import MATRIX, VECTOR, Floats, kernel

_BINS = 8


@kernel(MATRIX, VECTOR, VECTOR)
def patterns(probes: Floats, residuals: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """For each probe: the share of the error that a line in it explains, the share that steps
    explain beyond the line, and how many more numbers the steps take."""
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
            mean += weights[i] * x[i] / total
        if not (high > low and squares > 0):
            continue
        for i in range(len(x)):
            spread += weights[i] * (x[i] - mean) ** 2
            along += weights[i] * (x[i] - mean) * errors[i]
        slope = along / spread if spread > 0 else 0.0
        straight[at] = slope * along / squares
        bins = np.zeros((3, _BINS))
        for i in range(len(x)):
            place = min(_BINS - 1, int((x[i] - low) / (high - low) * _BINS))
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
