"""The alphas to try: from the data, and carried further while the best lies at an edge."""

import numpy as np

from service.compiled import Floats
from service.regression.recipe import Family
from service.regression.training import Training

_MAX_EXTENSIONS = 7
# A curve that fell by less than this share over its last extension has levelled off.
_LEVEL = 1e-6


def default_grid(whole: Training, family: Family, count: int, n_rows: int) -> Floats:
    solver, d = whole.solver(family), whole.problem.n_terms
    if family.l1_ratio:
        top = solver.largest_alpha() or 1.0
        bottom = top * (1e-3 if n_rows > d else 1e-2)
    else:
        # Ridge has no alpha that empties the model. These run from shrinking every term a
        # thousandfold to leaving each all but untouched.
        l2 = solver.penalty.l2[
            (whole.problem.scaling.unit[:-1] > 0) & (whole.objective.factors > 0)
        ]
        l2 = l2 if len(l2) else np.ones(1)
        top, bottom = 1e3 * max(1, d / n_rows) / l2.min(), 1e-4 / l2.max()
    step = (np.log(bottom) - np.log(top)) / (count - 1)
    return np.asarray(top * np.exp(np.arange(count) * step))


def extension(
    alphas: Floats, mean_mse: Floats, base_count: int, y_variance: float
) -> Floats | None:
    """Further alphas, descending, beyond the edge where the best one lies."""
    count = max(1, base_count // 3)
    if len(alphas) >= base_count + _MAX_EXTENSIONS * count:
        return None
    if not is_open(mean_mse, y_variance, count if len(alphas) > base_count else None):
        return None
    steps = max(alphas[1] / alphas[0], 1e-3) ** np.arange(1, count + 1)
    further: Floats = alphas[-1] * steps if mean_mse.argmin() else alphas[0] / steps[::-1]
    return further if further[-1] > 1e-290 and further[0] < 1e290 else None


def is_open(mean_mse: Floats, y_variance: float, window: int | None) -> bool:
    """Whether the best lies at an edge and, over the last `window` steps, was still improving."""
    best = int(mean_mse.argmin())
    if 0 < best < len(mean_mse) - 1 or len(mean_mse) < 2 or y_variance == 0:
        return False
    if window is None:
        return True
    gain = mean_mse[best - window if best else window] - mean_mse[best]
    return bool(gain > _LEVEL * mean_mse[best] + 1e-12 * y_variance)
