"""The last pass over the rows: metrics, and the training range of each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.arrays import Floats, Ints
from service.errors import InvalidError, shown
from service.limits import SMALLEST_NUMBER
from service.model.model import Metrics
from service.regression.data.batch import Batch
from service.regression.estimation.design import Design, over_pieces, overflow, row_pieces
from service.regression.estimation.predictors import LinearPredictor
from service.runtime.kernels import FLOAT, VECTOR, kernel
from service.solver.quadratic import NOISE
from service.table import column_ranges

# Small enough that the second look at a piece finds it in cache.
_PIECE_CELLS = 1 << 19


@dataclass(slots=True)
class Scores:
    train: Metrics
    test: Metrics | None
    # (number columns,): the training range, and 0 for a column that has only gaps.
    low: Floats
    high: Floats
    y_range: tuple[float, float]


@dataclass(slots=True)
class _Sums:
    # Rows, then weighted sums of 1, residual², |residual|, y − centre and its square.
    sums: Floats
    # Of the number columns and then y.
    low: Floats
    high: Floats

    def merged(self, other: "_Sums") -> "_Sums":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Sums(self.sums + other.sums, low, high)

    def metrics(self, intercept: bool) -> Metrics:
        n, weight, squares, sizes, offset, spread = self.sums.tolist()
        # With no intercept, R² compares with predicting zero, and the centre is zero too.
        variance = spread / weight - (offset / weight) ** 2 * intercept
        varies = (
            variance
            > (NOISE * max(-self.low[-1], self.high[-1])) ** 2 + 4 * NOISE * spread / weight
        )
        mse = squares / weight
        if not np.isfinite(mse):
            raise overflow()
        return Metrics(int(n), mse, sizes / weight, 1 - mse / variance if varies else None)


def score(design: Design, predictor: LinearPredictor) -> Scores:
    data, encoder = design.data, design.encoder
    sides = (data.splits.training, data.splits.holdout)

    def of_piece(batch: Batch, index: Ints) -> _Sums:
        rows, values = batch.rows(encoder, index), batch.values
        sums, least, most = _sums(
            rows.y, predictor.predict(rows), rows.weights, predictor.centre[-1]
        )
        low, high = column_ranges(values.matrix, index)
        return _Sums(
            sums, np.append(low[values.columns], least), np.append(high[values.columns], most)
        )

    def of_batch(batch: Batch) -> list[_Sums]:
        return [
            over_pieces(
                row_pieces(batch, folds, encoder, _PIECE_CELLS),
                partial(of_piece, batch),
                _Sums.merged,
            )
            for folds in sides
        ]

    train, test = data.reduce(of_batch, lambda left, right: list(map(_Sums.merged, left, right)))
    _refuse_tiny_columns([*data.columns.numbers, data.spec.target], train)
    intercept, has_values = data.spec.fit_intercept, np.isfinite(train.low)
    return Scores(
        train.metrics(intercept),
        test.metrics(intercept) if test.sums[0] else None,
        np.where(has_values, train.low, 0)[:-1],
        np.where(has_values, train.high, 0)[:-1],
        (train.low[-1], train.high[-1]),
    )


def _refuse_tiny_columns(names: Sequence[str], train: _Sums) -> None:
    sizes = np.maximum(np.abs(train.low), np.abs(train.high))
    for at in np.flatnonzero((sizes > 0) & (sizes < SMALLEST_NUMBER)).tolist():
        raise InvalidError(
            "number_out_of_range",
            f"All of column {shown(names[at])} is smaller than {SMALLEST_NUMBER:g}. Rescale it.",
            column=names[at],
        )


@kernel(VECTOR, VECTOR, VECTOR, FLOAT, reorder=True)
def _sums(
    y: Floats, predicted: Floats, weights: Floats, centre: float
) -> tuple[Floats, float, float]:
    weight = squares = sizes = offset = spread = 0.0
    least, most = np.inf, -np.inf
    for i in range(len(y)):
        residual, deviation = y[i] - predicted[i], y[i] - centre
        weight += weights[i]
        squares += weights[i] * residual**2
        sizes += weights[i] * abs(residual)
        offset += weights[i] * deviation
        spread += weights[i] * deviation**2
        least, most = min(least, y[i]), max(most, y[i])
    return np.array([len(y), weight, squares, sizes, offset, spread]), least, most
