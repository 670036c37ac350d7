"""Additive models of one table: on all its training rows, and on each fold to judge them."""

from dataclasses import replace
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from service.arrays import Floats
from service.errors import InvalidError
from service.regression.data.splits import FoldRange
from service.regression.data.target import constant_target
from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.bases import Bases
from service.regression.estimation.additive.learner import AdditiveFit, Learner, kept_terms
from service.regression.estimation.design import PIECE_CELLS, Design
from service.regression.estimation.fitter import Curve, Losses
from service.regression.estimation.predictors import RowPredictor, loss_sums
from service.regression.spec import ADDITIVE
from service.runtime.caching import cached_property
from service.runtime.threads import parallel_map
from service.runtime.work import checkpoint, claim_memory, stage
from service.solver.families import Gaussian
from service.solver.penalty import Path

_PAIR_ROUNDS = 3
# Another round of pairs is tried if the last one lowered the held-out deviance by this share.
_WORTH_MORE = 0.01


class Round(NamedTuple):
    """A curve of one point, and the fit on all training rows, after `number` rounds of learning."""

    curve: Curve
    fit: AdditiveFit
    number: int


class AdditiveFitter:
    resolution = 0.0

    def __init__(self, data: TrainingData, bases: Bases | None = None) -> None:
        """`bases` may come from a fitter of the same rows under another family."""
        self.data, self.bases = data, bases or Bases(data)
        self.design = replace(self.bases.design, data=data)
        self._sample = replace(self.bases.sample, family=data.family)
        self._learners: dict[int | None, Learner] = {}
        self._rounds: list[Round] = []
        if not isinstance(data.family, Gaussian) and data.inspection.target_range[1] == 0:
            raise constant_target(data.spec.target)
        n_rows, n_columns = len(self._sample.order), len(data.columns.names)
        by_fold = n_rows * (32 * n_columns + 50) + 8 * kept_terms(data.family, n_rows) ** 2
        claim_memory(by_fold * (data.splits.n_folds + 1))

    @cached_property
    def null_loss(self) -> float:
        constant = self._learner(None).finished().predictor
        deviance, _ = _losses_on(self.design, self.design.training, constant)
        return float(deviance / self.data.fold_weights[:-1].sum())

    @property
    def best(self) -> Round:
        """Of the rounds so far, the one with the least held-out deviance."""
        return min(self._rounds, key=lambda each: each.curve.deviance.mean[0])

    def fit(self, n_rounds: int) -> AdditiveFit:
        """With no cross-validation."""
        learner = self._learner(None)
        for _ in range(n_rounds):
            learner.advance(self.data.spec.max_pairs)
        return learner.finished()

    def add_curves(self) -> None:
        self._cross_validate(1)

    def add_pairs(self) -> None:
        if not self.data.spec.max_pairs:
            return
        if not all(learner.has_every_row for learner in self._learners.values()):
            self._cross_validate(2)  # Each round that is judged costs passes over every row.
            return
        for done in range(_PAIR_ROUNDS):
            before = self.best.curve.deviance.mean[0]
            with stage(done / _PAIR_ROUNDS, (done + 1) / _PAIR_ROUNDS):
                self._cross_validate(1)
            if self.best.curve.deviance.mean[0] > (1 - _WORTH_MORE * done) * before * (1 - 1e-9):
                return

    def _learner(self, fold: int | None) -> Learner:
        training = self.data.splits.training if fold is None else self.data.splits.split(fold)[0]
        design = replace(self.design, training=training)
        rows = self._sample.rows_in(training, design.encoder)
        if not len(rows):
            raise InvalidError("too_few_rows", "A fold has too few rows to train on.")
        weight = float(self.data.fold_weights[training.folds()].sum())
        return Learner(design, self.bases.of(training, rows), rows, weight)

    def _cross_validate(self, n_rounds: int) -> None:
        data = self.data
        if len(data.test_folds) < 2:
            raise InvalidError("too_few_rows", "The training rows fall in fewer than 2 folds.")

        def run(fold: int | None) -> tuple[AdditiveFit | Floats, Floats]:
            if fold not in self._learners:
                self._learners[fold] = self._learner(fold)
            learner = self._learners[fold]
            for _ in range(n_rounds):
                learner.advance(data.spec.max_pairs)
            fit = learner.finished()
            if fold is None:
                return fit, _losses_on(self.design, self.design.training, fit.predictor)
            test = data.splits.split(fold)[1]
            rows = data.subsample.rows_in(test, self.design.encoder)
            residuals = rows.target - fit.predictor.means(rows)
            return residuals[:, None], _losses_on(self.design, test, fit.predictor)

        folds, found = [None, *data.test_folds], []
        # A streamed table's passes are themselves spread over the cores, or over a cluster.
        for done, result in enumerate(parallel_map(run, folds, data.batch is not None), 1):
            found.append(result)
            checkpoint(done / len(folds))
        (whole, train), *held = found
        assert isinstance(whole, AdditiveFit)
        by_fold, weights = np.array([each[1] for each in held]), data.fold_weights[data.test_folds]
        deviance, squared_error = (
            Losses(
                train[at : at + 1] / data.fold_weights[:-1].sum(), by_fold[:, at : at + 1], weights
            )
            for at in (0, 1)
        )
        path = Path.empty()
        curve = Curve(
            ADDITIVE,
            np.zeros(1),
            path,
            deviance,
            squared_error,
            [np.asarray(each[0]) for each in held],
        )
        self._rounds.append(
            Round(curve, whole, n_rounds + (self._rounds[-1].number if self._rounds else 0))
        )


def _losses_on(design: Design, folds: FoldRange, predictor: RowPredictor) -> Floats:
    return design.reduce(folds, partial(loss_sums, predictor.errors, PIECE_CELLS), add)
