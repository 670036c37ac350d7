"""Mergeable summaries of number columns, from which gaps are filled and feature maps placed."""

from dataclasses import dataclass

import numpy as np

from service.compiled import INDEX, MATRIX, VECTOR, Floats, Ints, kernel

_WEIGHT, _MEAN, _SQUARES, _LOW, _HIGH, _GAPS = range(6)


@dataclass(slots=True)
class Profile:
    """By statistic, cell of rows and column. Means and spreads leave the gaps out."""

    statistics: Floats

    @classmethod
    def of(
        cls, matrix: Floats, columns: Ints, weights: Floats, order: Ints, starts: Ints
    ) -> "Profile":
        """Cell c holds the rows `order[starts[c]:starts[c + 1]]`."""
        return cls(_profile(matrix, columns, weights, order, starts))

    def merged(self, other: "Profile") -> "Profile":
        return Profile(_pooled(np.stack([self.statistics, other.statistics], axis=1)))

    def over(self, cells: Ints) -> "Summary":
        weight, mean, squares, low, high, gaps = _pooled(self.statistics[:, cells])
        seen = weight > 0
        std = np.sqrt(squares / np.where(seen, weight, 1))
        return Summary(mean, std, np.where(seen, low, 0), np.where(seen, high, 0), gaps > 0)


@dataclass(slots=True)
class Summary:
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
def _profile(matrix: Floats, columns: Ints, weights: Floats, order: Ints, starts: Ints) -> Floats:
    out = np.zeros((6, len(starts) - 1, len(columns)))
    out[_LOW], out[_HIGH] = np.inf, -np.inf
    for cell in range(len(starts) - 1):
        for i in order[starts[cell] : starts[cell + 1]]:
            for j in range(len(columns)):
                value = matrix[i, columns[j]]
                if value != value:
                    out[_GAPS, cell, j] += 1
                    continue
                out[_WEIGHT, cell, j] += weights[i]
                offset = value - out[_MEAN, cell, j]
                out[_MEAN, cell, j] += offset * (weights[i] / out[_WEIGHT, cell, j])
                out[_SQUARES, cell, j] += weights[i] * offset * (value - out[_MEAN, cell, j])
                out[_LOW, cell, j] = min(value, out[_LOW, cell, j])
                out[_HIGH, cell, j] = max(value, out[_HIGH, cell, j])
    return out
