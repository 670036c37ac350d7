"""One set of training rows: fit it at any alphas, and score the fits on other rows."""

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from service.caching import cached_property
from service.compiled import Floats, Ints, Mask
from service.features.levels import LevelIndex
from service.regression.design import Design
from service.regression.objective import Objective
from service.regression.partition import Span
from service.regression.recipe import Family
from service.solver.least_squares import LeastSquares, least_squares
from service.solver.moments import Moments
from service.solver.path import PathSolver
from service.solver.penalty import Path, Penalty
from service.solver.problem import Problem, Scaling
from service.solver.rows import Rows

# An error from moments that is this small beside the sums behind it has lost too many digits.
_CANCELLED = 1e-6
_TILE_CELLS = 1 << 19


@dataclass(slots=True)
class Fits:
    """Several fits as slopes on the terms' own scales, with the centre that they share."""

    terms: Ints
    slopes: Floats
    scaling: Scaling

    def residuals(self, rows: Rows) -> Floats:
        """One column for each fit."""
        scaling = self.scaling
        if not scaling.intercept:
            return rows.y[:, None] - rows.dense(self.terms) @ self.slopes.T
        x = rows.dense(self.terms, scaling.origin)
        x -= scaling.shift[self.terms]
        residuals = x @ self.slopes.T
        y = (rows.y - scaling.origin[-1]) - scaling.shift[-1]
        np.subtract(y[:, None], residuals, out=residuals)
        return residuals

    def squared_errors(self, rows: Rows) -> Floats:
        total = np.zeros(len(self.slopes))
        height = max(64, _TILE_CELLS // (len(self.terms) + len(self.slopes)))
        for start in range(0, len(rows), height):
            tile = rows[start : start + height]
            total += tile.weights @ self.residuals(tile) ** 2
        return total

    def squared_errors_from(self, moments: Moments) -> Floats | None:
        scaling = self.scaling
        if scaling.intercept:
            offset = (moments.origin - scaling.origin) + (moments.shift - scaling.shift)
        else:
            offset = moments.origin + moments.shift
        mean_errors = offset[-1] - self.slopes @ offset[self.terms]
        errors, size = moments.squared_errors(self.terms, self.slopes, mean_errors)
        return errors if (errors >= _CANCELLED * size).all() else None


@dataclass
class Training:
    design: Design
    span: Span
    problem: Problem
    objective: Objective

    def solver(self, family: Family) -> PathSolver:
        penalty = self.objective.penalty(family.l1_ratio or 0.0, self.problem.scaling)
        return PathSolver(self.problem, penalty, self.objective.free)

    def path(self, family: Family, alphas: Floats, start: Floats | None = None) -> Path:
        """`alphas` descend. A last one of 0 is least squares, whatever the family."""
        if alphas[-1] > 0:
            return self.solver(family).solve(alphas, start)
        solution = self.least_squares
        coefficients, y_scale = solution.coefficients[None], self.problem.scaling.scale[-1]
        gradient = self.problem.gradients(solution.terms, coefficients)[0, solution.terms]
        residual = np.abs(gradient).max(initial=0.0) / (y_scale or 1.0)
        last = Path(solution.terms, coefficients, np.array([residual]))
        return (
            last if len(alphas) == 1 else Path.joined([self.path(family, alphas[:-1], start), last])
        )

    @cached_property
    def seen_terms(self) -> Mask:
        """Every term but the levels and gaps that occur only outside these rows."""
        encoder = self.design.lens.encoder
        seen: Mask = self.problem.scaling.mean[:-1] != 0
        seen[: encoder.n_dense - len(encoder.gaps)] = True
        return seen

    @cached_property
    def references(self) -> list[int]:
        """The level of each category that least squares measures the others against."""
        scaling, spans = self.problem.scaling, self.design.lens.encoder.level_spans
        # With no intercept, the first category's levels stand in for it.
        spans = spans if scaling.intercept else spans[1:]
        return [span.start + int((scaling.mean[span] > 0).argmax()) for span in spans]

    @cached_property
    def least_squares(self) -> LeastSquares:
        usable = self.problem.scaling.unit[:-1] > 0
        usable[self.references] = False
        signs, read_rows = self.objective.signs, partial(self.design.reduce, self.span)
        if not signs.any():
            return least_squares(self.problem, np.flatnonzero(usable), read_rows)
        # The constrained fit tells which coefficients rest at zero; the others are then plain.
        zeros, free = np.zeros(len(signs)), np.flatnonzero(signs == 0)
        solver = PathSolver(
            self.problem, Penalty(zeros, zeros, signs, zeros + 1), free if len(free) else None
        )
        sizes = np.abs(solver.solve(np.zeros(1)).on(np.arange(len(signs)))[0])
        usable &= (signs == 0) | (sizes > 1e-12 * self.problem.scaling.scale[-1])
        while True:
            solution = least_squares(self.problem, np.flatnonzero(usable), read_rows)
            crossed = solution.terms[solution.coefficients * signs[solution.terms] < 0]
            if not len(crossed):
                return solution
            # Only a term that the others can stand in for crosses zero here.
            usable[crossed[sizes[crossed].argmin()]] = False

    def fits(self, path: Path) -> Fits:
        """A level that these rows lack gets the slope that prediction would give it."""
        scaling, encoder = self.problem.scaling, self.design.lens.encoder
        if not encoder.level_counts or (shares := scaling.mean[:-1])[encoder.n_dense :].all():
            return Fits(path.terms, path.coefficients * scaling.unit[path.terms], scaling)
        terms = np.union1d(path.terms, np.arange(encoder.n_dense, encoder.n_terms))
        slopes = path.on(terms) * scaling.unit[terms]
        for span, stand_ins in zip(encoder.level_spans, self._stand_ins, strict=True):
            own = slopes[:, len(terms) - encoder.n_terms + span.start :][
                :, : span.stop - span.start
            ]
            average = own @ shares[span]
            for level, other in stand_ins.items():
                own[:, level] = average if other is None else own[:, other]
        return Fits(terms, slopes, scaling)

    @cached_property
    def _stand_ins(self) -> list[dict[int, int | None]]:
        """By category, each absent level and the present one that is spelled alike, if any."""
        columns, shares = self.design.sample.columns, self.problem.scaling.mean
        found = []
        for name, span in zip(
            columns.categories, self.design.lens.encoder.level_spans, strict=True
        ):
            levels, present = columns.reading(name).levels, np.flatnonzero(shares[span]).tolist()
            absent = np.flatnonzero(shares[span] == 0).tolist()
            index = LevelIndex([levels[at] for at in present if absent], columns.missing_words)
            matches = {level: index.find(levels[level]) for level in absent}
            found.append({level: present[at] if at >= 0 else None for level, at in matches.items()})
        return found

    def squared_errors(self, fits: Fits, span: Span, moments: Moments | None) -> Floats:
        """Σ w·residual² over these rows: from their moments, unless the fit is near perfect."""
        errors = None if moments is None else fits.squared_errors_from(moments)
        return self.design.reduce(span, fits.squared_errors, add) if errors is None else errors
