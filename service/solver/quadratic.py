"""Squared error as a quadratic in the coefficients, held as a Gram matrix (tall) or as rows (wide).

Every solver sees the same thing: minimize ½·bᵀGb − cᵀb plus a penalty, where G = ZᵀZ and c = Zᵀy
for terms Z of unit variance. A constant term has scale 0 and is all zeros in Z.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.double_double import two_sum
from service.runtime.kernels import BOOL, FLOAT, INDEX, MATRIX, OUT_MATRIX, VECTOR, kernel
from service.solver.moments import Moments
from service.solver.rows import Rows

EPSILON = float(np.finfo(np.float64).eps)
# Variation below this share of a term's size is what a few roundings leave in a constant.
NOISE = 4 * EPSILON
# A term with less of its variance left after a projection has only rounding left.
_SPENT = 1e-13


@dataclass(slots=True)
class Scaling:
    """How [terms, y] were standardized. As in `Moments`, a mean is `origin + shift`."""

    weight: float
    # Each is (terms + 1,).
    origin: Floats
    shift: Floats
    scale: Floats
    # 0 for a constant.
    inverse_scale: Floats
    intercept: bool

    @property
    def mean(self) -> Floats:
        return self.origin + self.shift

    @property
    def centre(self) -> Floats:
        return self.mean if self.intercept else np.zeros_like(self.origin)

    @property
    def noise(self) -> Floats:
        """How far rounding in the input may have moved each standardized term."""
        return (NOISE * np.hypot(self.centre, self.scale) * self.inverse_scale)[:-1]

    def baseline(self, slopes: Floats) -> float:
        """The prediction at `centre`: y's mean, corrected for the rounding of the means."""
        if not self.intercept:
            return 0.0
        mean, lost = two_sum(self.origin, self.shift)
        return float(mean[-1] + (lost[-1] - lost[:-1] @ slopes))

    def standardize(self, rows: Rows, terms: Ints) -> Floats:
        """These terms as z, each row times the root of its share of the weight."""
        z = rows.dense(terms, self.origin if self.intercept else None)
        if self.intercept:
            z -= self.shift[terms]
        z *= self.inverse_scale[terms]
        z *= np.sqrt(rows.weights / self.weight)[:, None]
        return z

    def response(self, rows: Rows) -> Floats:
        y = (rows.y - self.origin[-1]) - self.shift[-1] if self.intercept else rows.y
        return np.asarray(y * np.sqrt(rows.weights / self.weight) * (self.scale[-1] > 0))


@dataclass
class Quadratic(ABC):
    scaling: Scaling
    xty: Floats  # c, of shape (terms,)
    # Terms of which no row has two, as a category's levels are.
    exclusive: range = field(default=range(0), kw_only=True)

    @property
    def n_terms(self) -> int:
        return len(self.xty)

    @abstractmethod
    def gram_of(self, terms: Ints, others: Ints) -> Floats:
        """A copy of a block of G. Both lists ascend."""

    @abstractmethod
    def gradients(self, terms: Ints, coefficients: Floats) -> Floats:
        """c − G·b over all terms, for each row of coefficients on `terms`."""

    def less(self, terms: Ints, whitener: Floats) -> "Quadratic":
        """The quadratic with these terms projected out. Z[:, terms]·whitener is orthonormal."""
        everything = np.arange(self.n_terms)
        gram = self.gram_of(everything, everything)
        along = gram[:, terms] @ whitener
        gram -= along @ along.T
        xty = self.xty - along @ (self.xty[terms] @ whitener)
        spent = gram.diagonal() < _SPENT
        spent[terms] = True
        gram[spent] = gram[:, spent] = xty[spent] = 0
        return GramQuadratic(self.scaling, xty, gram)


@dataclass
class GramQuadratic(Quadratic):
    gram: Floats  # (terms, terms)

    @classmethod
    def of(cls, moments: Moments, intercept: bool, floors: Floats) -> "GramQuadratic":
        """A term whose scale is not above its entry in `floors` is constant; y comes last."""
        size = len(moments.origin) - 1
        gram = np.empty((size, size))
        scale, inverse_scale, xty = _standardize_moments(
            moments.weight, moments.origin, moments.shift, moments.cross, intercept, floors, gram
        )
        scaling = Scaling(
            moments.weight, moments.origin, moments.shift, scale, inverse_scale, intercept
        )
        return cls(scaling, xty, gram)

    def gram_of(self, terms: Ints, others: Ints) -> Floats:
        if len(terms) == len(others) == self.n_terms:
            return self.gram.copy()
        return block_of(self.gram, terms, others)

    def gradients(self, terms: Ints, coefficients: Floats) -> Floats:
        return self.xty - times_rows(coefficients, self.gram, terms)


@dataclass
class RowsQuadratic(Quadratic):
    """Each row carries the root of its share of the weight, so G is simply zᵀz."""

    z: Floats  # (rows, terms)
    y: Floats  # (rows,)

    @classmethod
    def of(cls, rows: Rows, intercept: bool, floors: Floats) -> "RowsQuadratic":
        z, y = rows.dense(), rows.y[:, None].copy()
        weight = float(rows.weights.sum())
        shares = rows.weights / weight
        origin, shift, scale, inverse_scale = np.hstack(
            [
                _standardize_rows(z, shares, intercept, floors[:-1]),
                _standardize_rows(y, shares, intercept, floors[-1:]),
            ]
        )
        response = y[:, 0] * scale[-1]
        scaling = Scaling(weight, origin, shift, scale, inverse_scale, intercept)
        return cls(scaling, response @ z, z, response)

    def gram_of(self, terms: Ints, others: Ints) -> Floats:
        block = self.z.take(terms, 1)
        return block.T @ (block if others is terms else self.z.take(others, 1))

    def gradients(self, terms: Ints, coefficients: Floats) -> Floats:
        return self.residuals(terms, coefficients) @ self.z

    def residuals(self, terms: Ints, coefficients: Floats) -> Floats:
        block = self.z if len(terms) == self.n_terms else self.z.take(terms, 1)
        return self.y - coefficients @ block.T

    def less(self, terms: Ints, whitener: Floats) -> "Quadratic":
        basis = self.z[:, terms] @ whitener
        z, y = self.z - basis @ (basis.T @ self.z), self.y - basis @ (self.y @ basis)
        z[:, terms] = z[:, np.einsum("ij,ij->j", z, z) < _SPENT] = 0
        return replace(self, z=z, y=y, xty=y @ z, exclusive=range(0))


def times_rows(left: Floats, matrix: Floats, rows: Ints) -> Floats:
    """left·matrix[rows], for ascending rows. They are copied a few at a time, to stay in cache."""
    if len(rows) == len(matrix):
        return left @ matrix
    product, height = np.zeros((len(left), matrix.shape[1])), max(32, 4 * len(left))
    for start in range(0, len(rows), height):
        product += left[:, start : start + height] @ matrix.take(rows[start : start + height], 0)
    return product


def block_of(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    return _block(matrix, rows, columns, np.empty((len(rows), len(columns))))


@kernel(MATRIX, INDEX, INDEX, OUT_MATRIX)
def _block(matrix: Floats, rows: Ints, columns: Ints, out: Floats) -> Floats:
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint64(columns[j])]
    return out


@kernel(VECTOR, VECTOR, BOOL, VECTOR)
def scales(
    mean: Floats, variance: Floats, intercept: bool, floors: Floats
) -> tuple[Floats, Floats]:
    scale, inverse_scale = np.zeros(len(mean)), np.zeros(len(mean))
    for j in range(len(mean)):
        size = np.sqrt(max(variance[j], 0.0) + (0.0 if intercept else mean[j] ** 2))
        if size > max(NOISE * abs(mean[j]), floors[j]):
            scale[j], inverse_scale[j] = size, 1 / size
    return scale, inverse_scale


@kernel(FLOAT, VECTOR, VECTOR, MATRIX, BOOL, VECTOR, OUT_MATRIX)
def _standardize_moments(
    weight: float,
    origin: Floats,
    shift: Floats,
    cross: Floats,
    intercept: bool,
    floors: Floats,
    gram: Floats,
) -> tuple[Floats, Floats, Floats]:
    mean = origin + shift
    scale, inverse_scale = scales(mean, np.diag(cross) / weight, intercept, floors)
    uncentred = mean * inverse_scale * (not intercept)
    xty = np.empty(len(gram))
    for i in range(len(gram)):
        row, out, factor = cross[i], gram[i], inverse_scale[i] / weight
        for j in range(len(gram)):
            out[j] = row[j] * factor * inverse_scale[j] + uncentred[i] * uncentred[j]
        xty[i] = (row[-1] * factor * inverse_scale[-1] + uncentred[i] * uncentred[-1]) * scale[-1]
    return scale, inverse_scale, xty


@kernel(OUT_MATRIX, VECTOR, BOOL, VECTOR)
def _standardize_rows(z: Floats, shares: Floats, intercept: bool, floors: Floats) -> Floats:
    """Standardize in place; return the rows origin, shift, scale and inverse_scale."""
    n, d = z.shape
    # Taken about the heaviest row, the sum of squares loses at most a factor n to centring.
    origin = z[np.argmax(shares)].copy()
    shift, variance = np.zeros(d), np.zeros(d)
    for i in range(n):
        row, share = z[i], shares[i]
        for j in range(d):
            offset = row[j] - origin[j]
            shift[j] += share * offset
            variance[j] += share * offset * offset
    scale, inverse_scale = scales(origin + shift, variance - shift**2, intercept, floors)
    first, second = origin * intercept, shift * intercept
    for i in range(n):
        row, root = z[i], np.sqrt(shares[i])
        for j in range(d):
            row[j] = ((row[j] - first[j]) - second[j]) * (inverse_scale[j] * root)
    return np.stack((origin, shift, scale, inverse_scale))
