"""Mergeable centred moments of [terms, y]: all that a tall fit needs to know about its rows."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.runtime.kernels import (
    CODES,
    FLOAT,
    INDEX,
    MATRIX,
    OUT_MATRIX,
    OUT_VECTOR,
    VECTOR,
    kernel,
)
from service.solver.linalg import blas
from service.solver.rows import Rows, is_prefix

# Rows gathered for one matrix product: enough to run at full rate, few enough to stay in cache.
_TILE_ROWS = 256
# A difference that keeps less than this share of its operands has lost too many digits.
LEAST_SHARE = 1 / 64


@dataclass(slots=True)
class Moments:
    """Total weight, means and centred cross-products, with y in the last place.

    They merge by the pairwise update of Chan, Golub and LeVeque (1983).
    A mean is `origin + shift`. One float would round a timestamp's mean by more than its spread
    can bear; two keep differences between means exact.
    """

    weight: float
    origin: Floats  # (terms + 1,)
    shift: Floats  # (terms + 1,)
    cross: Floats  # (terms + 1, terms + 1)

    @classmethod
    def of(cls, rows: Rows) -> "Moments":
        size = rows.n_terms + 1
        origin, shift, cross = np.zeros(size), np.zeros(size), np.zeros((size, size))
        weight = _accumulate(
            rows.matrix, rows.index, rows.columns, rows.codes, rows.y, rows.weights,
            np.empty((len(rows.columns) + 2,) * 2), origin, shift, cross,
        )  # fmt: skip
        return cls(weight, origin, shift, cross)

    def copy(self) -> "Moments":
        return Moments(self.weight, self.origin.copy(), self.shift.copy(), self.cross.copy())

    def absorb(self, other: "Moments") -> "Moments":
        """Become the moments of both sets of rows."""
        if self.weight == 0:
            return other.copy()
        self.weight = _combine(
            self.weight, self.origin, self.shift, self.cross,
            other.weight, other.origin, other.shift, other.cross, 1.0, self.shift, self.cross,
        )  # fmt: skip
        return self

    def without(self, part: "Moments") -> "Moments | None":
        """The moments of the other rows, or None where subtracting would lose accuracy."""
        shift, cross = np.empty_like(self.shift), np.empty_like(self.cross)
        weight = _combine(
            self.weight, self.origin, self.shift, self.cross,
            part.weight, part.origin, part.shift, part.cross, -1.0, shift, cross,
        )  # fmt: skip
        return Moments(weight, self.origin, shift, cross) if weight > 0 else None

    def add_multiple(self, term: int, factor: float, of_term: int) -> None:
        """Become the moments of rows in which `term` has gained `factor` times another term."""
        self.shift[term] += factor * (self.origin[of_term] + self.shift[of_term])
        self.cross[term] += factor * self.cross[of_term]
        self.cross[:, term] += factor * self.cross[:, of_term]

    def squared_errors(
        self, terms: Ints, slopes: Floats, mean_errors: Floats
    ) -> tuple[Floats, Floats]:
        """Σ w·residual² for each fit, and the size of the sums that cancelled in it.

        `slopes` is (fits, terms), and `mean_errors` holds each fit's mean residual.
        """
        cross = self.cross
        inner = cross[:-1, :-1] if len(terms) == len(cross) - 1 else cross[terms][:, terms]
        explained = np.einsum("at,at->a", slopes @ inner - 2 * cross[-1, terms], slopes)
        spread = np.sqrt(np.abs(cross.diagonal()))
        errors = np.maximum(cross[-1, -1] + explained, 0) + self.weight * mean_errors**2
        return errors, (spread[-1] + np.abs(slopes) @ spread[terms]) ** 2


@kernel(FLOAT, VECTOR, VECTOR, MATRIX, FLOAT, VECTOR, VECTOR, MATRIX, FLOAT, OUT_VECTOR, OUT_MATRIX)
def _combine(
    weight: float, origin: Floats, shift: Floats, cross: Floats,
    part_weight: float, part_origin: Floats, part_shift: Floats, part_cross: Floats,
    sign: float, new_shift: Floats, new_cross: Floats,
) -> float:  # fmt: skip
    """Add a part or take it away, and return the new weight: 0 if too much cancelled."""
    new_weight = weight + sign * part_weight
    if new_weight < LEAST_SHARE * weight:
        return 0.0
    gap = (part_origin - origin) + (part_shift - shift)
    share = sign * part_weight / new_weight
    for i in range(len(gap)):
        before = cross[i, i]
        row, part_row, new_row = cross[i], part_cross[i], new_cross[i]
        pull = weight * share * gap[i]
        for j in range(len(gap)):
            new_row[j] = row[j] + sign * part_row[j] + pull * gap[j]
        if new_row[i] < LEAST_SHARE * before:
            return 0.0
        new_shift[i] = shift[i] + share * gap[i]
    return new_weight


@kernel(lean=True)
def _products_about(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, y: Floats, weights: Floats,
    origin: Floats, tile: Floats, products: Floats, by_level: Floats,
) -> None:  # fmt: skip
    """With v = [dense − origin, y − origin, 1]: Σ w·v·vᵀ, lower part, and Σ w·v by level."""
    p, direct = len(columns), is_prefix(columns)
    by_level[:] = 0.0
    for i in range(p + 2):
        products[i, : i + 1] = 0.0
    for start in range(0, len(index), _TILE_ROWS):
        count = min(_TILE_ROWS, len(index) - start)
        for at in range(count):
            i = start + at
            row, out, root = matrix[index[i]], tile[at], np.sqrt(weights[i])
            if direct:
                for j in range(p):
                    out[j] = root * (row[j] - origin[j])
            else:
                for j in range(p):
                    out[j] = root * (row[np.uint64(columns[j])] - origin[j])
            out[p] = root * (y[i] - origin[p])
            out[p + 1] = root
            for k in range(codes.shape[1]):
                if codes[i, k] >= 0:
                    sums = by_level[codes[i, k] - p]
                    for j in range(p + 2):
                        sums[j] += root * out[j]
        blas.add_products(tile, count, products, False)


@kernel()
def _rough_means(matrix: Floats, index: Ints, columns: Ints, y: Floats) -> Floats:
    """The means of a few rows, taken about the first so that a constant's mean is exact."""
    p, count = len(columns), min(16, len(index))
    means = np.zeros(p + 1)
    for i in range(1, count):
        for j in range(p):
            means[j] += matrix[index[i], columns[j]] - matrix[index[0], columns[j]]
        means[p] += y[i] - y[0]
    for j in range(p):
        means[j] = matrix[index[0], columns[j]] + means[j] / count
    means[p] = y[0] + means[p] / count
    return means


@kernel()
def _add_levels(
    codes: Codes, weights: Floats, by_level: Floats, place: Ints, shift: Floats, cross: Floats
) -> None:
    """Fill in the indicator terms from counts, which costs nothing for the zeros."""
    p, last = len(place) - 1, len(shift) - 1
    # Summed in the order of the counts, so that a level on every row has no variance at all.
    weight = 0.0
    for i in range(len(weights)):
        weight += weights[i]
        for first in codes[i]:
            if first >= 0:
                row = cross[first]
                for second in codes[i]:
                    if second >= 0:
                        row[second] += weights[i]
    for level in range(p, last):
        shift[level] = cross[level, level] / weight
    for level in range(p, last):
        row, count = cross[level], cross[level, level]
        for other in range(p, last):
            row[other] -= count * shift[other]
        for j in range(p + 1):
            row[place[j]] = by_level[level - p, j] - count * shift[place[j]]
            cross[place[j], level] = row[place[j]]


@kernel(MATRIX, INDEX, INDEX, CODES, VECTOR, VECTOR, OUT_MATRIX, OUT_VECTOR, OUT_VECTOR, OUT_MATRIX)
def _accumulate(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, y: Floats, weights: Floats,
    products: Floats, origin: Floats, shift: Floats, cross: Floats,
) -> float:  # fmt: skip
    if len(index) == 0:
        return 0.0
    p = len(columns)
    about = _rough_means(matrix, index, columns, y)
    by_level = np.empty((len(origin) - 1 - p, p + 2))
    tile = np.empty((min(_TILE_ROWS, len(index)), p + 2))
    for attempt in range(3):
        _products_about(matrix, index, columns, codes, y, weights, about, tile, products, by_level)
        weight = products[p + 1, p + 1]
        sums = products[p + 1, : p + 1]
        means = sums / weight
        far = False
        for j in range(p + 1):
            far |= sums[j] * means[j] > (1 - LEAST_SHARE) * products[j, j]
        if not far or attempt == 2:
            break
        # The rough means were too far out for the centring below: go again from the true ones.
        about += means
    place = np.arange(p + 1)
    place[p] = len(origin) - 1
    for i in range(p + 1):
        origin[place[i]], shift[place[i]] = about[i], means[i]
        row = cross[place[i]]
        for j in range(min(i + 1, p)):
            row[j] = products[i, j] - sums[i] * means[j]
    cross[-1, -1] = products[p, p] - sums[p] * means[p]
    cross[:p, -1] = cross[-1, :p]
    blas.mirror(cross, p)
    if codes.shape[1]:
        _add_levels(codes, weights, by_level, place, shift, cross)
    return float(weight)
