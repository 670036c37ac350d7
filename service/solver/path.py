"""The entry to the penalized solvers: picks the algorithm that suits the problem."""

from dataclasses import replace

import numpy as np

from service.compiled import Floats, Ints
from service.solver.active_set import active_set_path
from service.solver.penalty import Path, Penalty
from service.solver.problem import GramProblem, Problem
from service.solver.ridge import ridge_path
from service.solver.working_set import largest_alpha, working_set_path

# Up to here, watching every gradient costs less than keeping a working set.
_FEW_TERMS = 600


class PathSolver:
    """Solves one problem under one penalty, for any descending alphas."""

    def __init__(self, problem: Problem, penalty: Penalty, free: Ints | None = None) -> None:
        """`free` terms bear no penalty and no constraint, so they are projected out first."""
        self.problem, self.penalty, self.free = problem, penalty, free
        if free is not None:
            everything = np.arange(problem.n_terms)
            cross = np.column_stack([problem.gram_of(free, everything), problem.target[free]])
            self.loadings = np.linalg.pinv(cross[:, free], 1e-13, hermitian=True) @ cross
            self.problem = problem.less(free, self.loadings)
            # They are zeros now, and any positive penalty keeps them out of the way.
            is_free = np.isin(everything, free)
            self.penalty = replace(penalty, l2=penalty.l2 + is_free * penalty.l2.max())

    def largest_alpha(self) -> float:
        """The alpha at which the first penalized term enters; 0 if none ever does."""
        return largest_alpha(self.penalty, self.problem.target)

    def solve(self, alphas: Floats, start: Floats | None = None) -> Path:
        if self.free is None:
            return self._penalized(alphas, start)
        path = self._penalized(alphas, None)
        terms = np.union1d(path.terms, self.free)
        coefficients = path.on(terms)
        coefficients[:, np.searchsorted(terms, self.free)] = (
            self.loadings[:, -1] - path.coefficients @ self.loadings[:, path.terms].T
        )
        return Path(terms, coefficients, path.kkt_residuals)

    def _penalized(self, alphas: Floats, start: Floats | None) -> Path:
        problem, penalty = self.problem, self.penalty
        if problem.n_terms and penalty.l2[0] > 0 and alphas[-1] > 0:
            plain = penalty.l2.all() and not penalty.l1.any() and not penalty.signs.any()
            if plain and (path := ridge_path(problem, penalty, alphas)):
                return path
        start = np.zeros(problem.n_terms) if start is None else start
        if isinstance(problem, GramProblem) and problem.n_terms <= _FEW_TERMS:
            y_scale = problem.scaling.scale[-1]
            return active_set_path(problem.gram, problem.target, penalty, alphas, start, y_scale)
        return working_set_path(problem, penalty, alphas, start)
