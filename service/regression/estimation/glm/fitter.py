"""A family with a link, as a `Fitter`."""

from dataclasses import replace

import numpy as np

from service.arrays import Floats, Ints
from service.errors import NotConvergedError
from service.regression.data.target import constant_target
from service.regression.estimation.driver import run_one
from service.regression.estimation.estimate import Estimate, finish, with_inference
from service.regression.estimation.fold_designs import FoldDesigns
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.row_fitter import RowFitter
from service.regression.spec import Estimator
from service.runtime.caching import cached_property
from service.solver.glm.newton import CURVATURE, GRADIENT, Newton, Objective
from service.solver.glm.path import Guide, solve_path
from service.solver.passes import Passes
from service.solver.penalized.screen import largest_alpha
from service.solver.penalty import Path

_NO_TERMS = np.zeros(0, np.int64)
_PLAIN = Estimator("ols", None)
# A converged fit whose next step would still move the linear predictor this much has no optimum.
_RUNAWAY = 1e-5
_ROWS_A_TERM = 10


class GlmFitter(RowFitter):
    # Each alpha costs passes over the rows, and near a perfect fit the coefficients only swell.
    resolution = 1e-5

    def __init__(self, designs: FoldDesigns) -> None:
        super().__init__(designs)
        self._guides: dict[Estimator, tuple[Floats, Path]] = {}

    @property
    def _guides_folds(self) -> bool:
        """With few rows for each term a fold's path is too far off, and a stream's reads cost."""
        is_tall = self.data.splits.n_train >= _ROWS_A_TERM * self.design.encoder.n_terms
        return is_tall and self.data.batch is not None and not self.data.splits.forward

    @cached_property
    def _null(self) -> tuple[float, float]:
        """With no terms: the intercept, and the mean curvature."""
        family, scaling, rows = self.data.family, self.scaling, self.data.subsample
        guess = family.link(family.inside(scaling.mean[-1:], self.data.splits.n_train))
        curvature = float(family.information(guess)[0])
        offsets = rows.rows_in(self.design.training, self.design.encoder).offsets
        if offsets is not None and len(offsets):
            guess -= np.quantile(offsets, 0.75)
        if _is_one_sided(self.full):
            return float(guess[0]), curvature
        newton = Newton(self._objective(self.full, _PLAIN, curvature), _NO_TERMS)

        def solve() -> Passes[tuple[float, float]]:
            point = (yield from newton.solve(np.zeros(1), guess * scaling.intercept, True)).points
            return float(point[0, 0]), float((yield from newton.evaluate(point))[0, CURVATURE])

        return run_one(self.design, solve())

    def _null_path(self) -> Path:
        return Path.empty(1, self._null[0])

    @cached_property
    def _null_gradient(self) -> Floats:
        """Of every term, once those with no penalty are fitted."""
        full, (intercept, curvature) = self.full, self._null
        objective, free = self._objective(full, _PLAIN, curvature), full.penalties.free
        terms = np.arange(self.design.encoder.n_terms)

        def solve() -> Passes[Floats]:
            path = self._null_path()
            if free is not None:
                own = np.intersect1d(free, full.varying_terms)
                start = np.append(intercept, np.zeros(len(own)))
                path = (yield from solve_path(objective, own, np.zeros(1), start, True))[0]
            found = yield from Newton(objective, terms).evaluate(_point(path, terms)[None])
            return found[0, GRADIENT + 1 :]

        return run_one(self.design, solve())

    def alpha_range(self, estimator: Estimator) -> tuple[float, float]:
        penalties, n_rows = self.full.penalties, self.data.splits.n_train
        penalty = penalties.penalty(estimator.l1_ratio or 0.0, self.scaling)
        if estimator.l1_ratio:
            # A hair above, so that rounding lets no term in at the top.
            top = largest_alpha(penalty, self._null_gradient) * (1 + 1e-12)
            return penalties.lasso_range(top, n_rows)
        return penalties.ridge_range(self.scaling, n_rows, self._null[1])

    def estimate(self, estimator: Estimator, alpha: float, path: Path) -> Estimate:
        if _is_one_sided(self.full):
            raise constant_target(self.data.spec.target)
        path, separated = self._exactly(estimator, alpha, path) if alpha else self._unpenalized
        found = finish(self.full, path)
        found.separated = separated.tolist()
        if not alpha:
            has_signs = self.full.penalties.signs.any()
            solution = self.full.span(path.terms) if has_signs else self.full.least_squares
            return with_inference(self.full, found, solution)
        # Against a ridge penalty, each term is fitted by the share that the loss has of the
        # curvature.
        ridge = alpha * self.full.penalties.penalty(estimator.l1_ratio or 0.0, self.scaling).l2
        shares = self._null[1] / (self._null[1] + ridge[found.slopes != 0])
        found.model_freedom = float(min(shares.sum(), found.scores.train.n - 1) + 1)
        return found

    def _may_drop(self, estimator: Estimator) -> bool:
        """With no penalty, terms that separate the outcomes make a fit that no one would choose."""
        if estimator.has_penalty:
            return False
        if len(self.full.varying_terms) > self.data.splits.n_train / 2:
            return True
        try:
            return len(self._unpenalized[1]) > 0
        except NotConvergedError:
            return True

    def _solve(
        self, solver: FoldSolver, fold: int | None, estimator: Estimator, alphas: Floats
    ) -> Passes[Path]:
        if _is_one_sided(solver):
            family, n_rows = self.data.family, self.data.splits.n_train
            own, whole = (
                family.link(family.inside(each.mean[-1:], n_rows))
                for each in (solver.scaling, self.scaling)
            )
            return Path.empty(len(alphas), self._null[0] + float(own[0] - whole[0]))
        paths = []
        if len(penalized := alphas[alphas > 0]):
            start = self._end_before(estimator, fold, alphas) or self._null_path()
            guide = None if fold is None else self._guides.get(estimator)
            solving = self._from(solver, estimator, penalized, start, False, guide)
            paths.append((yield from solving)[0])
            if fold is None and self._guides_folds:
                self._guides[estimator] = penalized, paths[0]
            self._note_end(estimator, fold, penalized, paths[0])
        if alphas[-1] == 0 and fold is None:
            paths.append(self._unpenalized[0])
        elif alphas[-1] == 0:
            paths.append(
                (yield from self._from(solver, _PLAIN, alphas[-1:], self._null_path(), False))[0]
            )
        return Path.joined(paths)

    def _from(
        self,
        solver: FoldSolver,
        estimator: Estimator,
        alphas: Floats,
        start: Path,
        exact: bool,
        whole: tuple[Floats, Path] | None = None,
    ) -> Passes[tuple[Path, Floats]]:
        """Also the step that remains at the last alpha. `whole` is the path of all rows."""
        objective, terms = self._objective(solver, estimator, self._null[1]), solver.varying_terms
        if not alphas[0]:
            terms = solver.identified_terms
            if not solver.penalties.signs.any():
                objective = replace(objective, basis=solver.least_squares.factor)
        guide = None
        if whole is not None:
            slopes = whole[1].on(np.arange(solver.quadratic.n_terms))[:, terms]
            guide = Guide(whole[0], np.column_stack([whole[1].intercepts, slopes]))  # type: ignore[list-item]
        path, step = yield from solve_path(
            objective, terms, alphas, _point(start, terms), exact, guide
        )
        remaining = np.zeros(solver.quadratic.n_terms)
        remaining[terms] = step[1:]
        return path, remaining

    @cached_property
    def _unpenalized(self) -> tuple[Path, Ints]:
        return self._exactly(_PLAIN, 0.0, self._null_path())

    def _exactly(self, estimator: Estimator, alpha: float, start: Path) -> tuple[Path, Ints]:
        """To the tolerance of a stored model; with the terms whose coefficients have no limit."""
        solving = self._from(self.full, estimator, np.array([alpha]), start, True)
        path, step = run_one(self.design, solving)
        if alpha:
            step[self.full.penalties.factors > 0] = 0
        quadratic, moving = self.full.quadratic, np.flatnonzero(step)
        moved = (quadratic.xty - quadratic.gradients(moving, step[moving][None])[0]) @ step
        runs_away = moved > _RUNAWAY**2
        return path, np.flatnonzero(
            np.abs(step) > 1e-3 * np.abs(step).max()
        ) if runs_away else _NO_TERMS

    def _objective(self, solver: FoldSolver, estimator: Estimator, curvature: float) -> Objective:
        penalty = solver.penalties.penalty(estimator.l1_ratio or 0.0, solver.scaling)
        return Objective(
            self.data.family,
            solver.scaling,
            self.data.splits.n_train,
            penalty,
            curvature,
            solver.quadratic.exclusive,
        )


def _is_one_sided(solver: FoldSolver) -> bool:
    """Whether every target is at an end of the family's range, which no intercept reaches."""
    mean = solver.scaling.mean[-1:]
    return not np.isfinite(solver.design.data.family.link(mean)).all()


def _point(path: Path, terms: Ints) -> Floats:
    """The path's last fit: its intercept, then its coefficient on each of these terms."""
    assert path.intercepts is not None
    return np.append(path.intercepts[-1], path.on(terms)[-1])
