"""Least squares, of least standardized norm where terms depend on each other.

A Gram matrix squares the condition number, so it is trusted only while that is small. Past that
the rows are read again: to confirm an exact dependence, or else to factor them by QR.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import add
from typing import Protocol, TypeVar

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import OUT_MATRIX, kernel
from service.runtime.work import checkpoint
from service.solver.elimination import Elimination
from service.solver.linalg import blas
from service.solver.quadratic import EPSILON, Quadratic, RowsQuadratic, Scaling
from service.solver.rows import Rows

Result = TypeVar("Result")

# Eigenvalues of the Gram matrix below this cost more than six of float64's sixteen digits.
_WEAK = 1e-6
_TILE_CELLS = 1 << 20


class RowReader(Protocol):
    """A further pass over the training rows."""

    def __call__(
        self, work: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result: ...


@dataclass(slots=True)
class EliminatedLevels:
    """The levels of a long category, each of which has a column of the factor to itself."""

    # Their places among the terms, and the one entry in each one's column.
    places: Ints
    entries: Floats
    # The mean of each other column's coordinate, since these levels are taken as uncentred.
    means: Floats


@dataclass(slots=True)
class LeastSquares:
    terms: Ints
    coefficients: Floats
    # (len(terms), rank): factor·factorᵀ is the pseudo-inverse of the terms' Gram matrix. Where
    # levels are eliminated their columns are left out, and the intercept has one.
    factor: Floats
    # The terms that take part in a dependence.
    dependent: Ints
    eliminated: EliminatedLevels | None = None

    @property
    def rank(self) -> int:
        return len(self.terms) if self.eliminated else int(self.factor.shape[1])

    def inverse_times(self, vector: Floats) -> Floats:
        product = self.factor @ (vector @ self.factor)
        if own := self.eliminated:
            product[own.places] += own.entries**2 * vector[own.places]
        return product

    def whole_factor(self) -> Floats:
        if (own := self.eliminated) is None:
            return self.factor
        columns = np.zeros((len(self.terms), len(own.places)))
        columns[own.places, np.arange(len(own.places))] = own.entries
        return np.hstack([columns, self.factor])


def least_squares(
    quadratic: Quadratic, terms: Ints, read_rows: RowReader, may_eliminate: bool = True
) -> LeastSquares:
    """Regress on `terms`, none of which is constant."""
    if not len(terms):
        return LeastSquares(terms, np.zeros(0), np.zeros((0, 0)), terms)
    scaling = quadratic.scaling
    noise, xty = scaling.noise[terms], quadratic.xty[terms]
    if isinstance(quadratic, RowsQuadratic) and len(terms) >= len(quadratic.y):
        return _wide(quadratic, terms, noise)
    if may_eliminate and (elimination := Elimination.of(quadratic, terms)):
        found = _by_elimination(elimination, terms, xty, noise)
    else:
        found = _by_cholesky(quadratic.gram_of(terms, terms), terms, xty, noise)
    if found:
        return found
    values, vectors = np.linalg.eigh(quadratic.gram_of(terms, terms))
    weak = values < np.maximum(_WEAK, noise**2 @ vectors**2)
    null = vectors[:, weak]
    # Rounding in the Gram matrix tilts its null vectors a little towards the other directions.
    tilt = 8 * EPSILON * values[-1] / np.sqrt(values[~weak].min(initial=1.0))
    if values[weak].max(initial=0.0) < 1e-12 * values[-1]:
        squares = read_rows(lambda rows: _squares_along(rows, scaling, terms, null), add)
        if (squares <= noise**2 @ null**2 + tilt**2).all():
            factor = vectors[:, ~weak] / np.sqrt(values[~weak])
            return _solution(
                terms, factor @ (xty @ factor), factor, (vectors[:, ~weak] ** 2).sum(axis=1)
            )
    triangle = read_rows(lambda rows: _triangle(rows, scaling, terms), _stacked)
    return _by_singular_values(triangle[:, :-1], triangle[:, -1], terms, noise)


def _by_cholesky(gram: Floats, terms: Ints, xty: Floats, noise: Floats) -> LeastSquares | None:
    if not (_invert_factor(gram) and _is_sound(np.einsum("ij,ij->j", gram, gram), noise)):
        return None
    return LeastSquares(terms, (gram @ xty) @ gram, gram.T, terms[:0])


def _by_elimination(
    elimination: Elimination, terms: Ints, xty: Floats, noise: Floats
) -> LeastSquares | None:
    levels, others = elimination.levels, elimination.others
    inverse, lower = elimination.reduced(np.zeros(len(terms)))
    if len(lower) and not _invert_factor(lower):
        return None
    factor = np.empty((len(terms), len(lower)))
    factor[others] = lower.T[: len(others)]
    factor[levels] = -(elimination.coupling * inverse).T @ lower.T
    inflation = np.einsum("ij,ij->i", factor, factor)
    inflation[levels] += inverse
    if not _is_sound(inflation, noise):
        return None
    intercept = slice(len(others), None)  # Empty if there is none.
    means = (lower.T[intercept] + elimination.coupling[intercept] @ factor[levels]).sum(axis=0)
    eliminated = EliminatedLevels(levels, np.sqrt(inverse), means)
    found = LeastSquares(terms, xty, factor, terms[:0], eliminated)
    found.coefficients = found.inverse_times(xty)
    return found


def _is_sound(inflation: Floats, noise: Floats) -> bool:
    """Whether a Gram matrix can be trusted, given the diagonal of its inverse."""
    return bool(inflation.sum() < 1 / _WEAK and inflation @ noise**2 < 1)


def _wide(quadratic: RowsQuadratic, terms: Ints, noise: Floats) -> LeastSquares:
    z = quadratic.z if len(terms) == quadratic.n_terms else quadratic.z.take(terms, 1)
    values, vectors = np.linalg.eigh(z @ z.T)
    # Centring takes exactly one dimension from the rows.
    lost = int(quadratic.scaling.intercept)
    values, vectors = values[lost:], vectors[:, lost:]
    if values.min(initial=np.inf) < max(_WEAK * values.max(initial=0.0), noise.max() ** 2):
        return _by_singular_values(z, quadratic.y, terms, noise)
    factor = ((vectors / values).T @ z).T
    inside = np.einsum("ij,ij,j->i", factor, factor, values)
    return _solution(terms, factor @ (quadratic.y @ vectors), factor, inside)


def _by_singular_values(z: Floats, y: Floats, terms: Ints, noise: Floats) -> LeastSquares:
    left, values, right = np.linalg.svd(z, full_matrices=False)
    # A direction is real if it varies by more than the rounding in the terms that make it up.
    real = values > np.sqrt(right**2 @ noise**2) + 8 * EPSILON * values[0]
    factor = right[real].T / values[real]
    return _solution(terms, factor @ (y @ left[:, real]), factor, (right[real] ** 2).sum(axis=0))


def _solution(terms: Ints, coefficients: Floats, factor: Floats, inside: Floats) -> LeastSquares:
    """`inside` is the share of each term's own direction that the rows can tell."""
    return LeastSquares(terms, coefficients, factor, terms[1 - inside > 1e-11])


def _tiles(rows: Rows, width: int) -> Iterator[Rows]:
    return rows.tiles(max(_TILE_CELLS // width, 4 * width if width < 2000 else width))


def _squares_along(rows: Rows, scaling: Scaling, terms: Ints, directions: Floats) -> Floats:
    total = np.zeros(directions.shape[1])
    for tile in _tiles(rows, len(terms)):
        checkpoint()
        total += ((scaling.standardize(tile, terms) @ directions) ** 2).sum(axis=0)
    return total


def _triangle(rows: Rows, scaling: Scaling, terms: Ints) -> Floats:
    """R of the QR factorization of the standardized [terms, y]."""
    triangle = np.zeros((0, len(terms) + 1))
    for tile in _tiles(rows, len(terms)):
        checkpoint()
        block = np.column_stack([scaling.standardize(tile, terms), scaling.response(tile)])
        triangle = _stacked(triangle, block)
    return triangle


def _stacked(top: Floats, bottom: Floats) -> Floats:
    both = np.vstack([top, bottom])
    return np.asarray(np.linalg.qr(both, mode="r")) if len(both) else both


@kernel(OUT_MATRIX)
def _invert_factor(gram: Floats) -> bool:
    """Replace a Gram matrix by the inverse of its Cholesky factor, if it has one."""
    if not blas.factorize(gram, len(gram)):
        return False
    blas.invert(gram)
    for i in range(len(gram)):
        gram[i, i + 1 :] = 0.0
    return True
