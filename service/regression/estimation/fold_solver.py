"""One training set: its scaling, which of its terms can be fitted, and its squared error solved."""

from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np

from service.arrays import Floats, Ints
from service.regression.estimation.design import Design, overflow, with_crosses
from service.regression.estimation.penalties import Penalties
from service.regression.estimation.predictors import PathPredictor
from service.regression.spec import Estimator
from service.runtime.caching import cached_property
from service.solver.families import Gaussian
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
        if not isfinite(self.quadratic.xty.sum()):
            raise overflow()
        self.scaling = self.quadratic.scaling
        if spans := self.design.encoder.level_spans:
            self.quadratic.exclusive = max(
                (range(each.start, each.stop) for each in spans), key=len
            )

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

    def alpha_range(self, estimator: Estimator) -> tuple[float, float]:
        penalties, n_rows = self.penalties, self.design.data.splits.n_train
        if estimator.l1_ratio:
            return penalties.lasso_range(
                penalties.solver(estimator, self.quadratic).largest_alpha(), n_rows
            )
        return penalties.ridge_range(self.scaling, n_rows)

    @cached_property
    def varying_terms(self) -> Ints:
        return np.flatnonzero(self.scaling.inverse_scale[:-1])

    @cached_property
    def references(self) -> list[int]:
        """The level of each category that a fit with no penalty measures the others against."""
        # With no intercept, the first category's levels stand in for it.
        return self._first_levels[0 if self.scaling.intercept else 1 :]

    @cached_property
    def _first_levels(self) -> list[int]:
        shares = self.scaling.mean[:-1] if self.design.encoder.level_counts else np.zeros(0)
        ranks = np.sign(shares)
        ranks[list(self.design.references)] *= 2
        return [span.start + int(ranks[span].argmax()) for span in self.design.encoder.level_spans]

    @cached_property
    def identified_terms(self) -> Ints:
        """Those that a fit with no penalty uses."""
        usable, encoder = self.scaling.inverse_scale[:-1] > 0, self.design.encoder
        if encoder.level_counts:
            usable[with_crosses(encoder, self._first_levels)[len(self._first_levels) :]] = False
            usable[self.references] = False
        return np.flatnonzero(usable)

    def span(self, terms: Ints) -> LeastSquares:
        # With a link, Newton's method and the standard errors need the whole factor.
        may_eliminate = isinstance(self.design.data.family, Gaussian)
        read_rows = partial(self.design.reduce, self.design.training)
        return least_squares(self.quadratic, terms, read_rows, may_eliminate)

    def predictor(self, path: Path) -> PathPredictor:
        return PathPredictor.of(path, self.scaling, self.design)

    @cached_property
    def least_squares(self) -> LeastSquares:
        signs = self.penalties.signs
        if not signs.any():
            return self.span(self.identified_terms)
        usable = np.isin(np.arange(len(signs)), self.identified_terms)
        # The constrained fit tells which coefficients rest at zero; the others are then plain.
        zeros, free = np.zeros(len(signs)), np.flatnonzero(signs == 0)
        solver = PathSolver(
            self.quadratic, Penalty(zeros, zeros, signs, zeros + 1), free if len(free) else None
        )
        sizes = np.abs(solver.solve(np.zeros(1)).on(np.arange(len(signs)))[0])
        usable &= (signs == 0) | (sizes > 1e-12 * self.scaling.scale[-1])
        while True:
            solution = self.span(np.flatnonzero(usable))
            crossed = solution.terms[solution.coefficients * signs[solution.terms] < 0]
            if not len(crossed):
                return solution
            # Only a term that the others can stand in for crosses zero here.
            usable[crossed[sizes[crossed].argmin()]] = False
