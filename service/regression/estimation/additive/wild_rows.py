"""How large a residual may count. Sizes are in units of the family's own spread."""

import numpy as np

from service.arrays import Floats

# While fitting, this many times the size that this share of residuals stay under.
_WILD, _USUAL = 2.0, 0.97
# Wild rows stand this many times above the next largest. A long tail has no such gap.
_GAP = 3.0
_FEWEST_ROWS = 20


def huber_limit(sizes: Floats, earlier: Floats | None, limit: float) -> float:
    """So wide that only wild rows meet it. `earlier` has the sizes a step ago, under `limit`."""
    if len(sizes) <= _FEWEST_ROWS:
        return np.inf
    usual = _WILD * float(np.quantile(sizes, _USUAL)) or np.inf
    if earlier is None or not (held := np.minimum(sizes, earlier) > limit).any():
        return usual
    # Rows that the fit is following as fast as it may are a real, rare group. They get more room.
    is_followed = np.quantile(earlier[held] - sizes[held], 0.75) > limit / 2
    return max(usual, 4 * limit) if is_followed else usual


def tail_limit(sizes: Floats, limit: float) -> float:
    """The end of the residuals' own tail, which a mean must include, short of any wild rows."""
    ordered = np.sort(sizes[sizes >= min(limit, sizes.max(initial=0.0)) / _WILD])
    gaps = np.flatnonzero((ordered[1:] > _GAP * ordered[:-1]) & (ordered[1:] > limit))
    return max(limit, float(ordered[gaps[0]] if len(gaps) else 10 * ordered.max(initial=0.0)))
