"""Half of each deviance up to a constant, how fast it falls (the score), and its curvature.

They are taken in the linear predictor, and are compiled because a fit spends much of its time here.
"""

from service.arrays import Floats
from service.runtime.kernels import FLOAT, OUT_VECTOR, VECTOR, kernel
from service.solver.linalg.elementary import exp, log1p

# In place of a power of the mean, which the binomial variance is not.
BINOMIAL = -1.0


@kernel(FLOAT, VECTOR, VECTOR, OUT_VECTOR, OUT_VECTOR, OUT_VECTOR, fuse=True, lean=True)
def fill_derivatives(
    power: float, y: Floats, eta: Floats, loss: Floats, score: Floats, curvature: Floats
) -> None:
    if power == BINOMIAL:
        # In terms of the odds against the row's own label, nothing cancels. The work is in three
        # loops because the processor overlaps the turns of a short one.
        for i in range(len(y)):
            loss[i] = exp((1 - 2 * y[i]) * eta[i])
        for i in range(len(y)):
            curvature[i] = 1 / (1 + loss[i])
        for i in range(len(y)):
            odds, hit = loss[i], curvature[i]
            loss[i], curvature[i] = log1p(odds, hit), odds * hit * hit
            score[i] = (2 * y[i] - 1) * odds * hit
    elif power == 1:
        for i in range(len(y)):
            mean = exp(eta[i])
            loss[i], score[i], curvature[i] = mean - y[i] * eta[i], y[i] - mean, mean
    elif power == 2:
        for i in range(len(y)):
            ratio = y[i] * exp(-eta[i])
            loss[i], score[i], curvature[i] = ratio + eta[i], ratio - 1, ratio
    else:
        rising, falling = 2 - power, 1 - power
        for i in range(len(y)):
            expected, seen = exp(rising * eta[i]), y[i] * exp(falling * eta[i])
            loss[i] = expected * (1 / rising) - seen * (1 / falling)
            score[i], curvature[i] = seen - expected, rising * expected - falling * seen
