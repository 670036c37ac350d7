"""A `Fitter` whose losses cannot be had from moments, and so are summed over rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from operator import add

import numpy as np

from service.arrays import Floats
from service.errors import NotConvergedError
from service.limits import check_refits
from service.regression.estimation.driver import Task, run_all, run_alone, run_one
from service.regression.estimation.fitter import Curve, Fitter, Losses
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.estimation.predictors import PathPredictor, loss_sums
from service.regression.spec import Estimator
from service.runtime.caching import cached_property
from service.runtime.work import stage
from service.solver.families import Family
from service.solver.passes import Pass, Passes
from service.solver.penalty import Path
from service.solver.rows import Rows

# By estimator: the path of all rows or the subsample's held-out residuals; and, of shape (2,
# alphas), the weighted sums of deviances and of squared errors.
_Scored = dict[Estimator, tuple[Path | Floats, Floats]]
# The folds wait for the path that guides them, so even pieces this small are worth a thread.
_GUIDE_CELLS = 1 << 17


class RowFitter(Fitter):
    @abstractmethod
    def _solve(
        self, solver: FoldSolver, fold: int | None, estimator: Estimator, alphas: Floats
    ) -> Passes[Path]:
        """With its intercepts. `fold` is the one held out, if any."""

    @abstractmethod
    def _null_path(self) -> Path:
        """The fit on all training rows with no terms."""

    @property
    def _guides_folds(self) -> bool:
        """Whether the path of all rows is solved before the folds, which then start from it."""
        return False

    def _may_drop(self, estimator: Estimator) -> bool:
        """Whether a comparison goes on without this estimator."""
        return False

    @cached_property
    def null_loss(self) -> float:
        work = _losses(self.data.family, self.full.predictor(self._null_path()))
        return float(
            self.design.reduce(self.design.training, work, add)[0, 0] / self.scaling.weight
        )

    def path(self, estimator: Estimator, alphas: Floats) -> Path:
        return run_one(self.design, self._solve(self.full, None, estimator, alphas))

    def errors(self, path: Path, rows: Rows) -> tuple[Floats, Floats]:
        return _errors(self.data.family, self.full.predictor(path), rows)

    def score_folds(self, grids: Mapping[Estimator, Floats]) -> dict[Estimator, Curve]:
        data = self.data
        check_refits(len(data.test_folds))
        self._claim_curves(grids)
        if len(grids) > 1:
            grids = {each: grids[each] for each in grids if not self._may_drop(each)}
        whole, *held = self._score_all(grids)
        weights, curves = data.fold_weights[data.test_folds], {}
        for estimator, alphas in grids.items():
            if all(estimator in each for each in (whole, *held)):
                path, train = whole[estimator]
                assert isinstance(path, Path)
                by_fold = np.array([each[estimator][1] for each in held])
                losses = (
                    Losses(train[at] / self.scaling.weight, by_fold[:, at], weights)
                    for at in (0, 1)
                )
                residuals = [np.asarray(each[estimator][0]) for each in held]
                curves[estimator] = Curve(
                    estimator, alphas, path, next(losses), next(losses), residuals
                )
        return curves

    def _score_all(self, grids: Mapping[Estimator, Floats]) -> list[_Scored]:
        """On all rows, and then on each fold."""
        data, folds = self.data, [None, *self.data.test_folds]
        if not self._guides_folds:
            return list(run_all(data, [partial(self._task, each, grids, grids) for each in folds]))
        # Each estimator is a task of its own, so that no core waits for the guides.
        plan = list(product(folds, grids))
        tasks = [partial(self._task, fold, [estimator], grids) for fold, estimator in plan]
        guides, others = tasks[: len(grids)], tasks[len(grids) :]
        first = run_all(data, guides) if len(guides) > 1 else [run_alone(guides[0](), _GUIDE_CELLS)]
        scored: dict[int | None, _Scored] = {fold: {} for fold in folds}
        with stage(0, 0.2):
            results = list(first)
        with stage(0.2, 1):
            results += run_all(data, others)
        for (fold, _), result in zip(plan, results, strict=True):
            scored[fold] |= result
        return list(scored.values())

    def _task(
        self, fold: int | None, estimators: Iterable[Estimator], grids: Mapping[Estimator, Floats]
    ) -> Task[_Scored]:
        solver = self.full if fold is None else self._held_out(fold)[0]
        test = self.data.splits.holdout if fold is None else self.data.splits.split(fold)[1]

        def score() -> Passes[_Scored]:
            family, scored = self.data.family, _Scored()
            for estimator in estimators:
                try:
                    path = yield from self._solve(solver, fold, estimator, grids[estimator])
                except NotConvergedError:
                    if estimator.has_penalty or len(grids) == 1:
                        raise
                    continue  # The penalized estimators are there for such tables.
                fits = solver.predictor(path)
                sums = yield Pass(_losses(family, fits), add, held_out=fold is not None)
                rows = self.data.subsample.rows_in(test, solver.design.encoder)
                scored[estimator] = path if fold is None else _errors(family, fits, rows)[0], sums
            return scored

        return Task(solver.design, test, score())


def _errors(family: Family, fits: PathPredictor, rows: Rows) -> tuple[Floats, Floats]:
    return family.errors(rows.target[:, None], family.bounded(fits.linear(rows)))


def _losses(family: Family, fits: PathPredictor) -> Callable[[Rows], Floats]:
    return partial(loss_sums, partial(_errors, family, fits), fits.tile_height)
