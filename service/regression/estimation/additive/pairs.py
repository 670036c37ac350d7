"""Which pairs of axes the residuals call for: a score test of all, by two matrix products."""

from collections.abc import Collection, Sequence

import numpy as np

from service.arrays import Floats
from service.regression.estimation.additive.basis import Basis
from service.regression.estimation.additive.terms import Block
from service.runtime.work import checkpoint

# A curve is tested by its smoothest few functions, and this many functions are tested in all.
_LEADING, _TESTED = 4, 300
# In standard deviations of the statistic where the pair does nothing.
_EVIDENCE = 2.0
_ROUND_PAIRS = 24
_TILE_ROWS = 2_048


def next_pairs(
    basis: Basis,
    sides: Sequence[int],
    scores: Floats,
    known: Collection[tuple[int, int]],
    most: int,
    noise: float,
) -> list[Block]:
    """`sides` has the likeliest axes first, and `scores` the sample's weighted residuals."""
    sides, statistics = _statistics(basis, sides, scores)
    found = list[Block]()
    for place in np.argsort(-statistics, axis=None, kind="stable").tolist():
        a, b = divmod(place, len(sides))
        if statistics[a, b] < _EVIDENCE or len(found) >= min(most, _ROUND_PAIRS):
            break
        first, second = sorted((sides[a], sides[b]))
        if (first, second) not in known:
            # The statistic is about a third of what the pair explains, in units of the noise.
            found.append(Block.of_pair(basis, first, second, 3 * statistics[a, b] * noise))
    return found


def _statistics(basis: Basis, sides: Sequence[int], scores: Floats) -> tuple[list[int], Floats]:
    """The axes that were tested, and in an upper triangle the statistic of each pair."""
    tested, functions, weights = list[int](), list[np.ndarray](), list[Floats]()
    for at in sides:
        own = basis.functions[at]
        chosen = np.flatnonzero(
            (own.smoothness > 0) & (own.is_plain | (np.cumsum(~own.is_plain) <= _LEADING))
        )
        if basis.axes[at].kind == "curve" and not own.is_plain.all():
            chosen = chosen[1:]  # The line is nearly the first cosine again.
        if sum(map(len, functions)) + len(chosen) <= _TESTED:
            tested.append(at)
            functions.append(basis.first_function[at] + chosen)
            weights.append(np.sqrt(own.smoothness[chosen]))
    if len(tested) < 2:
        return tested, np.zeros((len(tested),) * 2)
    every, scores = np.concatenate(functions), scores / (np.abs(scores).max() or 1.0)
    sums, noise = np.zeros((2, len(every), len(every)))
    for start in range(0, len(scores), _TILE_ROWS):
        checkpoint()
        rows = slice(start, start + _TILE_ROWS)
        u = basis.tables.at(basis.located, rows, every)
        weighted = u * scores[rows]
        sums += weighted @ u.T
        weighted *= u
        noise += weighted @ weighted.T
    # The rows' own residuals give each product's variance, so unequal noise makes no pair.
    excess, weight = sums**2 / np.maximum(noise, 1e-300) - 1, np.concatenate(weights)
    by_axis = np.repeat(np.eye(len(tested)), list(map(len, functions)), axis=1) * weight
    norms = np.sqrt((by_axis**2).sum(axis=1))
    return tested, np.triu(by_axis @ excess @ by_axis.T / (np.sqrt(2) * np.outer(norms, norms)), 1)
