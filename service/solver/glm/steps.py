"""Newton steps of several points from one Hessian, for each kind of penalty.

The Hessian H is of the standardized terms, for a mean curvature of 1. Each point's gradient and
alpha come divided by its own mean curvature, which is most of what differs between neighbours on a
path. A step minimizes ½·sᵀHs − gradientᵀs + alpha·penalty(b + s).
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from service.arrays import Floats
from service.solver.elimination import Elimination
from service.solver.glm.probe import LevelMoments, WeightedRows
from service.solver.moments import Moments
from service.solver.penalized.active_set import active_set_path
from service.solver.penalty import Penalty
from service.solver.quadratic import EPSILON


@dataclass(slots=True)
class Hessian:
    # H itself; or for a wide table its root, of shape (rows, terms).
    matrix: Floats
    is_root: bool
    # The terms' means under the curvature. About them, the intercept's step is independent.
    means: Floats

    @classmethod
    def of(
        cls,
        measured: Moments | WeightedRows,
        centre: Floats,
        inverse_scale: Floats,
        intercept: bool,
    ) -> "Hessian":
        if isinstance(measured, WeightedRows):
            z, shares = measured.x, measured.weights / measured.weights.sum()
            z -= centre
            z *= inverse_scale
            means = shares @ z * intercept
            z -= means
            z *= np.sqrt(shares)[:, None]
            return cls(z, True, means)
        means = ((measured.origin[:-1] - centre) + measured.shift[:-1]) * inverse_scale
        matrix = measured.cross[:-1, :-1] * (inverse_scale / measured.weight)
        matrix *= inverse_scale[:, None]
        return cls(
            matrix if intercept else matrix + np.outer(means, means), False, means * intercept
        )


class Stepper(Protocol):
    def __call__(self, points: Floats, gradients: Floats, alphas: Floats) -> Floats:
        """Where each point steps to. All but `alphas` are (points, terms)."""


class ActiveSetStepper:
    """Any penalty. The points are solved in turn, each from the factor that the last one left."""

    def __init__(self, hessian: Hessian, penalty: Penalty) -> None:
        self._gram, self._penalty = hessian.matrix, penalty

    def __call__(self, points: Floats, gradients: Floats, alphas: Floats) -> Floats:
        return active_set_path(
            self._gram, gradients, self._penalty, alphas, points, 1.0
        ).coefficients


class RidgeStepper:
    """One eigendecomposition serves every alpha: terms × terms or rows × rows, the smaller."""

    def __init__(self, hessian: Hessian, penalty: Penalty) -> None:
        self._l2, self._root = penalty.l2, _positive(penalty.l2) ** -0.5
        scaled = hessian.matrix * self._root
        self._is_thin = hessian.is_root
        if self._is_thin:
            values, vectors = np.linalg.eigh(scaled @ scaled.T)
            real = values > 8 * EPSILON * values[-1]
            self._values = values[real]
            self._vectors = scaled.T @ (vectors[:, real] / np.sqrt(self._values))
        else:
            values, self._vectors = np.linalg.eigh(scaled * self._root[:, None])
            self._values = np.abs(values)

    def __call__(self, points: Floats, gradients: Floats, alphas: Floats) -> Floats:
        alphas = alphas[:, None]
        pull = (gradients - alphas * self._l2 * points) * self._root
        along = pull @ self._vectors
        step = (along / (self._values + alphas)) @ self._vectors.T
        if self._is_thin:  # Outside the rows' span only the penalty bends.
            step += (pull - along @ self._vectors.T) / alphas
        return np.asarray(points + step * self._root)


class LevelStepper:
    """Ridge with a long category, whose levels are eliminated. H itself is never written out."""

    def __init__(
        self, measured: LevelMoments, centre: Floats, inverse_scale: Floats, intercept: bool,
        penalty: Penalty,
    ) -> None:  # fmt: skip
        levels, others = measured.levels, measured.others
        rest = Hessian.of(measured.of_others, centre[others], inverse_scale[others], intercept)
        sums = measured.by_level.T * (inverse_scale[levels] / measured.of_others.weight)
        u = sums[-1]
        across = sums[:-1] * inverse_scale[others, None] - np.outer(rest.means, u)
        self._elimination = Elimination.of_blocks(
            levels, others, u * inverse_scale[levels], u if intercept else None, across, rest.matrix
        )
        self._l2, self.means = penalty.l2, np.empty(len(centre))
        self.means[others] = rest.means
        self.means[levels] = (u - (centre * inverse_scale)[levels]) * intercept

    def __call__(self, points: Floats, gradients: Floats, alphas: Floats) -> Floats:
        stepped, l2 = points.copy(), _positive(self._l2)
        for b, gradient, alpha in zip(stepped, gradients, alphas, strict=True):
            added = np.maximum(alpha * l2, 64 * EPSILON)
            b += self._elimination.solve(added, gradient - alpha * self._l2 * b)
        return stepped


def _positive(l2: Floats) -> Floats:
    """An unpenalized term gets a trace of a penalty. That changes steps, not where they end."""
    return np.asarray(np.maximum(l2, 1e-8 * l2.max()))


class PlainStepper:
    """No penalty. Steps stay in the span of `basis`, so dependent terms get the least norm."""

    def __init__(self, hessian: Hessian, basis: Floats) -> None:
        along = hessian.matrix @ basis
        self._basis, self._matrix = basis, (along if hessian.is_root else basis).T @ along
        self._matrix += 64 * EPSILON * np.eye(len(self._matrix))

    def __call__(self, points: Floats, gradients: Floats, alphas: Floats) -> Floats:
        steps = np.linalg.solve(self._matrix, (gradients @ self._basis).T)
        return np.asarray(points + (self._basis @ steps).T)
