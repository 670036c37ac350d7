"""The entry to the penalized solvers: picks the algorithm that suits the quadratic."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from service.arrays import Floats, Ints
from service.errors import NotConvergedError
from service.solver.penalized.active_set import active_set_path
from service.solver.penalized.ridge import ridge_path
from service.solver.penalized.screen import largest_alpha
from service.solver.penalized.working_set import working_set_path
from service.solver.penalty import Path, Penalty
from service.solver.quadratic import EPSILON, GramQuadratic, Quadratic

# Up to here, watching every gradient costs less than keeping a working set.
FEW_TERMS = 600


class PathSolver:
    """Solves one quadratic under one penalty, for any descending alphas."""

    def __init__(self, quadratic: Quadratic, penalty: Penalty, free: Ints | None = None) -> None:
        """`free` terms bear no penalty and no constraint."""
        self.quadratic, self.penalty = quadratic, penalty
        self._projected = None if free is None else _Projected(quadratic, penalty, free)

    def largest_alpha(self) -> float:
        """The alpha at which the first penalized term enters; 0 if none ever does."""
        return largest_alpha(self.penalty, (self._projected or self).quadratic.xty)

    def solve(self, alphas: Floats, start: Floats | None = None) -> Path:
        if self._projected is not None:
            # The projection adds rounding. If that defeats the solver, it takes the original.
            with suppress(NotConvergedError):
                return self._projected.solve(alphas)
        return _solve(self.quadratic, self.penalty, alphas, start)


class _Projected:
    """The quadratic without its free terms, by Frisch-Waugh-Lovell: the rest are all penalized."""

    def __init__(self, quadratic: Quadratic, penalty: Penalty, free: Ints) -> None:
        everything = np.arange(quadratic.n_terms)
        cross = np.column_stack([quadratic.gram_of(free, everything), quadratic.xty[free]])
        values, vectors = np.linalg.eigh(cross[:, free])
        real = values > 8 * EPSILON * values[-1]
        whitener = vectors[:, real] / np.sqrt(values[real])
        self.free, self.loadings = free, whitener @ (whitener.T @ cross)
        self.quadratic = quadratic.less(free, whitener)
        # They are zeros now, and any positive penalty keeps them out of the way.
        self.penalty = replace(
            penalty, l2=penalty.l2 + np.isin(everything, free) * penalty.l2.max()
        )

    def solve(self, alphas: Floats) -> Path:
        path = _solve(self.quadratic, self.penalty, alphas, None)
        terms = np.union1d(path.terms, self.free)
        coefficients = path.on(terms)
        coefficients[:, np.searchsorted(terms, self.free)] = (
            self.loadings[:, -1] - path.coefficients @ self.loadings[:, path.terms].T
        )
        return Path(terms, coefficients, path.kkt_residuals)


def _solve(quadratic: Quadratic, penalty: Penalty, alphas: Floats, start: Floats | None) -> Path:
    if quadratic.n_terms and penalty.l1[0] == 0 and alphas[-1] > 0:
        is_ridge = penalty.l2.all() and not penalty.l1.any() and not penalty.signs.any()
        if is_ridge and (path := ridge_path(quadratic, penalty, alphas)):
            return path
    start = np.zeros(quadratic.n_terms) if start is None else start
    if isinstance(quadratic, GramQuadratic) and quadratic.n_terms <= FEW_TERMS:
        y_scale = quadratic.scaling.scale[-1]
        return active_set_path(quadratic.gram, quadratic.xty, penalty, alphas, start, y_scale)
    return working_set_path(quadratic, penalty, alphas, start)
