"""Squared error as a `Fitter`."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from service.arrays import Floats
from service.limits import check_refits
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.fitter import Curve, Fitter, Losses
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.gaussian.errors import (
    residuals_of,
    squared_errors,
    sums_of_squares,
)
from service.regression.estimation.gaussian.estimate import estimate
from service.regression.estimation.gaussian.leave_one_out import shortcut_residuals
from service.regression.estimation.predictors import LinearPredictor
from service.regression.spec import Estimator
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint
from service.solver.families import GAUSSIAN
from service.solver.penalty import Path
from service.solver.rows import Rows

# Σ w·residual² by alpha, and the residuals of the subsample's rows by alpha.
_FoldScore = tuple[Floats, Floats]


class GaussianFitter(Fitter):
    @property
    def null_loss(self) -> float:
        return float(self.scaling.scale[-1] ** 2)

    def alpha_range(self, estimator: Estimator) -> tuple[float, float]:
        return self.full.alpha_range(estimator)

    def path(self, estimator: Estimator, alphas: Floats) -> Path:
        return self.full.path(estimator, alphas)

    def errors(self, path: Path, rows: Rows) -> tuple[Floats, Floats]:
        fits = self.full.predictor(path)
        if len(fits.slopes) > 1:
            residuals = residuals_of(fits, rows)
        else:
            fit = LinearPredictor.of(fits, GAUSSIAN)
            residuals = (rows.target - fit.linear(rows))[:, None]
        return residuals, residuals**2

    def estimate(self, estimator: Estimator, alpha: float, path: Path) -> Estimate:
        return estimate(self.full, alpha, path)

    def score_folds(self, grids: Mapping[Estimator, Floats]) -> dict[Estimator, Curve]:
        data, d = self.data, self.design.encoder.n_terms
        self._claim_curves(grids)
        shortcuts = {each: shortcut_residuals(self.full, each, grids[each]) for each in grids}
        refits = _refits(shortcuts, data.test_folds)
        fitted: dict[Estimator, tuple[Path, Floats]] = {}
        scores: dict[int, dict[Estimator, _FoldScore]] = {}

        def run(fold: int | None) -> None:
            if fold is None:
                fitted.update({each: self._on_all_rows(each, grids[each]) for each in grids})
            else:
                scores[fold] = self._on_fold(fold, {each: grids[each] for each in refits[fold]})

        worthwhile = self._quadratics.parallel and (d >= 24 or data.stride > 1)
        for done, _ in enumerate(parallel_map(run, [None, *refits], worthwhile)):
            checkpoint(done / (len(refits) + 1))
        weights, curves = data.fold_weights[data.test_folds], {}
        for estimator, alphas in grids.items():
            own = {fold: scores[fold][estimator] for fold in refits if estimator in refits[fold]}
            if (residuals := shortcuts[estimator]) is None:
                errors = np.array([score[0] for score in own.values()])
                blocks = [score[1] for score in own.values()]
            else:
                for fold, (_, refitted) in own.items():
                    residuals[fold] = refitted[0]
                errors, blocks = weights[:, None] * residuals**2, [residuals]
            path, train = fitted[estimator]
            losses = Losses(train, errors, weights)
            curves[estimator] = Curve(estimator, alphas, path, losses, losses, blocks)
        return curves

    def _on_all_rows(self, estimator: Estimator, alphas: Floats) -> tuple[Path, Floats]:
        full, moments = self._all_rows
        path = self._continued(full, None, estimator, alphas)
        errors = squared_errors(full.predictor(path), self.design, self.design.training, moments)
        return path, errors / full.scaling.weight

    def _on_fold(self, fold: int, grids: Mapping[Estimator, Floats]) -> dict[Estimator, _FoldScore]:
        (solver, held), test = self._held_out(fold), self.data.splits.split(fold)[1]
        design = solver.design
        rows, scores = self.data.subsample.rows_in(test, design.encoder), {}
        for estimator, alphas in grids.items():
            fits = solver.predictor(self._continued(solver, fold, estimator, alphas))
            residuals = residuals_of(fits, rows)
            if self.data.stride == 1:  # The subsample has every row.
                errors = sums_of_squares(residuals, rows.weights)
            else:
                errors = squared_errors(fits, design, test, held)
            scores[estimator] = errors, residuals
        return scores

    def _continued(
        self, solver: FoldSolver, fold: int | None, estimator: Estimator, alphas: Floats
    ) -> Path:
        checkpoint()
        end = self._end_before(estimator, fold, alphas)
        start = None if end is None else end.on(np.arange(solver.quadratic.n_terms))[0]
        path = solver.path(estimator, alphas, start)
        if estimator.l1_ratio:
            self._note_end(estimator, fold, alphas, path)
        return path


def _refits(
    shortcuts: Mapping[Estimator, Floats | None], folds: list[int]
) -> dict[int, list[Estimator]]:
    """By ascending fold, the estimators that no shortcut has scored on it."""
    refits = defaultdict(list)
    for estimator, known in shortcuts.items():
        for fold in (
            folds if known is None else np.flatnonzero(np.isnan(known).any(axis=1)).tolist()
        ):
            refits[fold].append(estimator)
    check_refits(len(refits))
    return dict(sorted(refits.items()))
