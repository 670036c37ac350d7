"""The coordinates u that standard errors are worked out in, and sums of u·uᵀ."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from service.arrays import Floats, Ints
from service.regression.estimation.design import PIECE_CELLS
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint
from service.solver.least_squares import LeastSquares
from service.solver.quadratic import Scaling
from service.solver.rows import Rows


@dataclass
class Products:
    """A sum of u·uᵀ, without the pairs of two eliminated levels: no coefficient has both."""

    shared: Floats  # (shared, shared)
    across: Floats  # (eliminated, shared)
    own: Floats  # (eliminated,)

    @classmethod
    def of(cls, u: Floats, n_eliminated: int) -> "Products":
        """Each row of `u` has the eliminated levels' coordinates, and then the shared ones."""
        own, shared = u[:, :n_eliminated], u[:, n_eliminated:]
        return cls(shared.T @ shared, own.T @ shared, np.einsum("ij,ij->j", own, own))

    def __add__(self, other: "Products") -> "Products":
        return Products(
            self.shared + other.shared, self.across + other.across, self.own + other.own
        )


@dataclass
class Coordinates:
    """The shared ones are constants + (terms − centre)·slopes.

    Each eliminated level has one more, which is its entry of `own` in its rows and 0 in the others.
    """

    constants: Floats  # (shared,)
    centre: Floats  # (terms + 1,)
    slopes: Floats  # (terms, shared)
    eliminated: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    own: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, scaling: Scaling, solution: LeastSquares) -> "Coordinates":
        """Those in which the mean of u·uᵀ is the identity."""
        (_, width), terms, eliminated = solution.factor.shape, solution.terms, solution.eliminated
        constants = (
            eliminated.means
            if eliminated
            else np.append(np.zeros(width), [1.0] * scaling.intercept)
        )
        slopes = np.zeros((len(scaling.origin) - 1, len(constants)))
        slopes[terms, :width] = solution.factor * scaling.inverse_scale[terms, None]
        if eliminated is None:
            return cls(constants, scaling.centre, slopes)
        levels = terms[eliminated.places]
        own = eliminated.entries * scaling.inverse_scale[levels]
        return cls(constants, scaling.centre, slopes, levels, own)

    def whitened(self, hessian: Floats, least: float) -> "Coordinates":
        assert not len(self.eliminated)
        values, vectors = np.linalg.eigh(hessian)
        real = values > least * values.max(initial=0.0)
        turn = vectors[:, real] / np.sqrt(values[real])
        return Coordinates(self.constants @ turn, self.centre, self.slopes @ turn)

    def by_term(self) -> Floats:
        """(terms + 1, shared): how each coordinate moves the slopes, and then the intercept."""
        return np.vstack([self.slopes, self.constants - self.centre[:-1] @ self.slopes])

    def of_rows(self, rows: Rows) -> Iterator[tuple[slice, Floats]]:
        """The shared coordinates, some rows at a time."""
        n_dense, zeros = len(rows.columns), np.zeros(len(self.centre))
        # The levels' centring is the same in every row, so it is multiplied out once.
        constants = self.constants - self.centre[n_dense:-1] @ self.slopes[n_dense:]
        centre = np.append(self.centre[:n_dense], zeros[n_dense:])
        height = max(256, PIECE_CELLS // (4 * len(constants) + 4))
        for start in range(0, len(rows), height):
            checkpoint()
            part = slice(start, start + height)
            u = rows[part].times(centre, zeros, self.slopes)
            u += constants
            yield part, u

    def own_of_rows(self, rows: Rows) -> tuple[Ints, Floats]:
        """Each row's place among the eliminated levels, and its coordinate there; or 0 and 0."""
        places = rows.places_among(self.eliminated)
        return np.maximum(places, 0), np.append(self.own, 0.0)[places]

    def variances(self, covariance: Products | float, by_term: Floats) -> Floats:
        """Of the coefficients, given that of the coordinates; a number is times the identity."""
        if isinstance(covariance, float):
            found = np.einsum("ij,ij->i", by_term, by_term)
            found[self.eliminated] += self.own**2
            return np.asarray(covariance * found)

        def of_some(some: Floats) -> Floats:
            return np.asarray(np.einsum("ij,ij->i", some @ covariance.shared, some))

        parts = np.array_split(by_term, 1 + min(by_term.shape) // 500)
        found = np.concatenate(list(parallel_map(of_some, parts, len(parts) > 1)))
        across = np.einsum("ij,ij->i", by_term[self.eliminated], covariance.across)
        found[self.eliminated] += self.own * (2 * across + self.own * covariance.own)
        return np.asarray(np.maximum(found, 0))
