"""Mergeable statistics of number columns, from which gaps are filled and feature maps placed."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import INDEX, MATRIX, VECTOR, kernel

_WEIGHT, _MEAN, _SQUARES, _LOW, _HIGH, _GAPS = range(6)


@dataclass(slots=True)
class FoldStatistics:
    """Of shape (6 statistics, folds, columns). Means and spreads leave the gaps out."""

    statistics: Floats

    @classmethod
    def of(
        cls, matrix: Floats, columns: Ints, weights: Floats, order: Ints, starts: Ints
    ) -> "FoldStatistics":
        """Fold c holds the rows `order[starts[c]:starts[c + 1]]`."""
        return cls(_measure(matrix, columns, weights, order, starts))

    def merged(self, other: "FoldStatistics") -> "FoldStatistics":
        return FoldStatistics(_pooled(np.stack([self.statistics, other.statistics], axis=1)))

    def over(self, folds: Ints) -> "ColumnStatistics":
        weight, mean, squares, low, high, gaps = _pooled(self.statistics[:, folds])
        seen = weight > 0
        std = np.sqrt(squares / np.where(seen, weight, 1))
        return ColumnStatistics(
            mean, std, np.where(seen, low, 0), np.where(seen, high, 0), gaps > 0
        )


@dataclass(slots=True)
class ColumnStatistics:
    mean: Floats
    std: Floats
    low: Floats
    high: Floats
    has_gaps: np.ndarray


def _pooled(parts: Floats) -> Floats:
    weights, means = parts[_WEIGHT], parts[_MEAN]
    weight, low, high = weights.sum(axis=0), parts[_LOW].min(axis=0), parts[_HIGH].max(axis=0)
    mean = (weights * means).sum(axis=0) / np.where(weight > 0, weight, 1)
    # Held inside the range, a constant's mean is that constant exactly.
    mean = np.where(weight > 0, np.minimum(np.maximum(mean, low), high), 0)
    squares = (parts[_SQUARES] + weights * (means - mean) ** 2).sum(axis=0)
    return np.stack([weight, mean, squares, low, high, parts[_GAPS].sum(axis=0)])


@kernel(MATRIX, INDEX, VECTOR, INDEX, INDEX)
def _measure(matrix: Floats, columns: Ints, weights: Floats, order: Ints, starts: Ints) -> Floats:
    """By Welford's update, with weights."""
    out = np.zeros((6, len(starts) - 1, len(columns)))
    out[_LOW], out[_HIGH] = np.inf, -np.inf
    for fold in range(len(starts) - 1):
        for i in order[starts[fold] : starts[fold + 1]]:
            for j in range(len(columns)):
                value = matrix[i, columns[j]]
                if value != value:
                    out[_GAPS, fold, j] += 1
                    continue
                out[_WEIGHT, fold, j] += weights[i]
                offset = value - out[_MEAN, fold, j]
                out[_MEAN, fold, j] += offset * (weights[i] / out[_WEIGHT, fold, j])
                out[_SQUARES, fold, j] += weights[i] * offset * (value - out[_MEAN, fold, j])
                out[_LOW, fold, j] = min(value, out[_LOW, fold, j])
                out[_HIGH, fold, j] = max(value, out[_HIGH, fold, j])
    return out
