"""The alphas to try: from the data, and carried further while the best lies at an edge."""

from collections.abc import Sequence

import numpy as np

from service.arrays import Floats

_MAX_EXTENSIONS = 7
# A curve that fell by less than this share over its last extension has levelled off.
_FLAT = 1e-6


def geometric(top: float, bottom: float, count: int) -> Floats:
    step = (np.log(bottom) - np.log(top)) / (count - 1)
    return np.asarray(top * np.exp(np.arange(count) * step))


def descending(alphas: Sequence[float]) -> Floats:
    return np.array(sorted(set(alphas), reverse=True), np.float64)


def extension(
    alphas: Floats, mean_loss: Floats, base_count: int, least_gain: float
) -> Floats | None:
    """Further alphas, descending, beyond the edge where the best one lies."""
    count = max(1, base_count // 3)
    if len(alphas) >= base_count + _MAX_EXTENSIONS * count:
        return None
    if not is_open(mean_loss, least_gain, count if len(alphas) > base_count else None):
        return None
    steps = max(alphas[1] / alphas[0], 1e-3) ** np.arange(1, count + 1)
    further: Floats = alphas[-1] * steps if mean_loss.argmin() else alphas[0] / steps[::-1]
    return further if further[-1] > 1e-290 and further[0] < 1e290 else None


def is_open(mean_loss: Floats, least_gain: float, window: int | None) -> bool:
    """Whether the best lies at an edge and, over the last `window` steps, was still improving."""
    best = int(mean_loss.argmin())
    if 0 < best < len(mean_loss) - 1 or len(mean_loss) < 2 or least_gain == 0:
        return False
    if window is None:
        return True
    gain = mean_loss[best - window if best else window] - mean_loss[best]
    return bool(gain > _FLAT * mean_loss[best] + least_gain)
