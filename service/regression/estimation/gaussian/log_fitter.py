"""Squared error on the log of the target, judged in the target's own units."""

from dataclasses import replace

from service.arrays import Floats
from service.regression.estimation.driver import run_one
from service.regression.estimation.estimate import Estimate, log_factors
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.gaussian.estimate import estimate
from service.regression.estimation.row_fitter import RowFitter
from service.regression.spec import Estimator
from service.solver.passes import Passes
from service.solver.penalty import Path


class LogFitter(RowFitter):
    def alpha_range(self, estimator: Estimator) -> tuple[float, float]:
        return self.full.alpha_range(estimator)

    def estimate(self, estimator: Estimator, alpha: float, path: Path) -> Estimate:
        return estimate(self.full, alpha, replace(path, intercepts=None))

    def _solve(
        self, solver: FoldSolver, fold: int | None, estimator: Estimator, alphas: Floats
    ) -> Passes[Path]:
        return _for_means(solver, solver.path(estimator, alphas))

    def _null_path(self) -> Path:
        return run_one(self.design, _for_means(self.full, Path.empty()))


def _for_means(solver: FoldSolver, path: Path) -> Passes[Path]:
    fits = solver.predictor(path)
    return replace(path, intercepts=fits.intercepts + (yield from log_factors(fits)))
