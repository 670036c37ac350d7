"""One training set under squared error, solved at any alphas."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from service.arrays import Floats
from service.regression.estimation.design import Design, overflow
from service.regression.estimation.penalties import Penalties
from service.regression.estimation.predictors import PathPredictor, reference_terms
from service.regression.spec import Estimator
from service.runtime.caching import cached_property
from service.solver.least_squares import LeastSquares, least_squares
from service.solver.penalized.path_solver import PathSolver
from service.solver.penalty import Path, Penalty
from service.solver.quadratic import Quadratic


@dataclass
class FoldSolver:
    design: Design
    quadratic: Quadratic
    penalties: Penalties

    def __post_init__(self) -> None:
        if not np.isfinite(self.quadratic.xty).all():
            raise overflow()
        self.scaling = self.quadratic.scaling

    def path(self, estimator: Estimator, alphas: Floats, start: Floats | None = None) -> Path:
        """`alphas` descend. A last one of 0 is least squares, whatever the estimator."""
        if alphas[-1] > 0:
            return self.penalties.solver(estimator, self.quadratic).solve(alphas, start)
        solution = self.least_squares
        coefficients = solution.coefficients[None]
        gradient = self.quadratic.gradients(solution.terms, coefficients)[0, solution.terms]
        residual = np.abs(gradient).max(initial=0.0) / (self.scaling.scale[-1] or 1.0)
        last = Path(solution.terms, coefficients, np.array([residual]))
        if len(alphas) == 1:
            return last
        return Path.joined([self.path(estimator, alphas[:-1], start), last])

    def predictor(self, path: Path) -> PathPredictor:
        return PathPredictor.of(path, self.scaling, self.design)

    @cached_property
    def least_squares(self) -> LeastSquares:
        usable = self.scaling.inverse_scale[:-1] > 0
        usable[reference_terms(self.design.encoder, self.scaling)] = False
        signs, read_rows = self.penalties.signs, partial(self.design.reduce, self.design.training)
        if not signs.any():
            return least_squares(self.quadratic, np.flatnonzero(usable), read_rows)
        # The constrained fit tells which coefficients rest at zero; the others are then plain.
        zeros, free = np.zeros(len(signs)), np.flatnonzero(signs == 0)
        solver = PathSolver(
            self.quadratic, Penalty(zeros, zeros, signs, zeros + 1), free if len(free) else None
        )
        sizes = np.abs(solver.solve(np.zeros(1)).on(np.arange(len(signs)))[0])
        usable &= (signs == 0) | (sizes > 1e-12 * self.scaling.scale[-1])
        while True:
            solution = least_squares(self.quadratic, np.flatnonzero(usable), read_rows)
            crossed = solution.terms[solution.coefficients * signs[solution.terms] < 0]
            if not len(crossed):
                return solution
            # Only a term that the others can stand in for crosses zero here.
            usable[crossed[sizes[crossed].argmin()]] = False
