"""The sample of rows that additive models learn their shape from, and each training set's basis."""

from functools import partial
from operator import add

import numpy as np

from service.errors import InvalidError, TooLargeError, shown
from service.limits import MAX_ADDITIVE_COLUMNS, MAX_ADDITIVE_FOLDS
from service.regression.data.batch import Batch
from service.regression.data.splits import FoldRange
from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.basis import Basis
from service.regression.estimation.fold_designs import unfilled_design
from service.runtime.work import claim_memory
from service.solver.rows import Rows

# Knots and pairs are chosen on this many rows at most.
_SAMPLE_ROWS, _SAMPLE_CELLS = 40_000, 2_000_000


class Bases:
    """What each training set's model needs that does not depend on the target's scale."""

    def __init__(self, data: TrainingData) -> None:
        for name in data.spec.signs.keys() & data.columns.categories:
            raise InvalidError(
                "invalid_option",
                f"`signs` needs numbers or dates, but {shown(name)} is a category.",
                column=name,
            )
        if len(data.columns.names) > MAX_ADDITIVE_COLUMNS:
            raise TooLargeError(
                "too_many_terms",
                f"An additive model takes at most {MAX_ADDITIVE_COLUMNS:,} columns. Use `method: "
                "linear`.",
            )
        if data.splits.n_folds > MAX_ADDITIVE_FOLDS + data.splits.forward:
            raise TooLargeError(
                "too_many_folds", f"An additive model takes at most {MAX_ADDITIVE_FOLDS:,} folds."
            )
        self.design = unfilled_design(data)
        n_sampled = min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(data.columns.names))
        stride, counts = -(-data.splits.n_kept // n_sampled), self.design.encoder.level_counts
        claim_memory(8 * (data.splits.n_folds + 1) * sum(counts))
        self.sample, self._level_weights = data.reduce(
            partial(_survey, stride, counts, data.batch is None),
            lambda a, b: (a[0].joined(b[0]), list(map(add, a[1], b[1]))),
        )
        self._known: dict[FoldRange, Basis] = {}

    def of(self, training: FoldRange, sample: Rows) -> Basis:
        if training not in self._known:
            folds, data = training.folds(), self.design.data
            weights = [each[folds].sum(axis=0) for each in self._level_weights]
            self._known[training] = Basis(
                self.design, sample, weights, int(data.fold_rows[folds].sum())
            )
        return self._known[training]


def _survey(
    stride: int, level_counts: list[int], compact: bool, batch: Batch
) -> tuple[Batch, list[np.ndarray]]:
    """Its share of the sample, and for each category the weight of each level in each fold."""
    n_folds = len(batch.starts) - 1
    folds, weights = (
        np.repeat(np.arange(n_folds), np.diff(batch.starts)),
        batch.weights[batch.order],
    )
    by_level = [
        np.bincount(
            folds * count + batch.values.codes[batch.order, at], weights, n_folds * count
        ).reshape(n_folds, count)
        for at, count in enumerate(level_counts)
    ]
    sample = batch.thinned(stride)
    return sample.compacted() if compact else sample, by_level
