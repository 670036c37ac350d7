"""How well a binomial model ranks its rows, and how true its probabilities are."""

import numpy as np

from service.arrays import Floats
from service.model.model import Ranking
from service.regression.data.histogram import Histogram, sortable

_ROC_POINTS, _BINS = 100, 10


def outcomes_by_score(eta: Floats, probabilities: Floats, y: Floats, weights: Floats) -> Histogram:
    """Each distinct score's weight of negative rows, of positive ones, and of those expected."""
    return Histogram.of(
        sortable(eta + 0.0), weights[:, None] * np.column_stack([1 - y, y, probabilities])
    )


def area_under_roc(outcomes: Histogram) -> float | None:
    """The chance that a positive row outranks a negative one, with a tie as half."""
    negative, positive, _ = outcomes.sums.T
    if not (negative.any() and positive.any()):
        return None
    below = np.cumsum(negative) - negative / 2
    return min(1.0, float(positive / positive.sum() @ below / negative.sum()))


def ranking(outcomes: Histogram, held_out: bool) -> Ranking:
    """Coarse enough that no row can be told from it."""
    running = np.vstack([np.zeros(3), np.cumsum(outcomes.sums[::-1], axis=0)])
    rates = running[:, :2] / running[-1, :2]
    along = rates.sum(axis=1) / 2
    points = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _ROC_POINTS)))
    weight = running[:, :2].sum(axis=1)
    edges = np.unique(np.searchsorted(weight, np.linspace(0, weight[-1], _BINS + 1)))
    negative, positive, expected = np.diff(running[edges], axis=0)[::-1].T
    total = negative + positive
    return Ranking(held_out, rates[points, 0], rates[points, 1], expected / total, positive / total)
