"""The last pass over the rows: metrics, and the training range of each column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from service.arrays import Floats, Ints
from service.errors import InvalidError, shown
from service.limits import SMALLEST_NUMBER
from service.model.model import Metrics, Ranking
from service.regression.data.batch import Batch
from service.regression.data.histogram import Histogram
from service.regression.estimation.design import Design, over_pieces, overflow, row_pieces
from service.regression.estimation.predictors import LinearPredictor, RowPredictor
from service.regression.estimation.ranking import area_under_roc, outcomes_by_score, ranking
from service.runtime.kernels import FLOAT, INDEX, VECTOR, kernel
from service.solver.families import GAUSSIAN, Family, Gaussian
from service.solver.quadratic import NOISE
from service.table import column_ranges

# A hold-out is charted if each label has this many distinct predictions in it.
_RANKED_HOLDOUT = 10
_WORST_ROWS = 10


@dataclass(slots=True)
class Scores:
    train: Metrics
    test: Metrics | None
    # (number columns,): the training range, and 0 for a column that has only gaps.
    low: Floats
    high: Floats
    y_range: tuple[float, float]
    ranking: Ranking | None
    # The training rows that are fitted worst: their numbers, and their weighted deviances.
    worst: tuple[Ints, Floats]


@dataclass(slots=True)
class ErrorSums:
    """What metrics are worked out from. Those of several batches merge."""

    # Rows, then weighted sums of 1, residual², |residual|, y − centre and its square, and deviance.
    sums: Floats
    least: float
    most: float
    outcomes: Histogram | None

    @classmethod
    def of(
        cls, family: Family, y: Floats, eta: Floats, weights: Floats, losses: Floats, centre: float
    ) -> "ErrorSums":
        """`losses` are the weighted deviances, and `centre` is any number near y's mean."""
        means = family.mean(eta)
        sums, least, most = _sums(y, means, weights, centre)
        sums[-1] = sums[2] if isinstance(family, Gaussian) else losses.sum()
        outcomes = outcomes_by_score(eta, means, y, weights) if family.name == "binomial" else None
        return cls(sums, least, most, outcomes)

    def merged(self, *others: "ErrorSums") -> "ErrorSums":
        every = (self, *others)
        outcomes = self.outcomes and self.outcomes.merged(
            *(each.outcomes for each in others if each.outcomes)
        )
        return ErrorSums(
            sum((each.sums for each in others), self.sums),
            min(each.least for each in every),
            max(each.most for each in every),
            outcomes,
        )

    def metrics(self, intercept: bool) -> Metrics:
        n, weight, squares, sizes, offset, spread, deviance = self.sums.tolist()
        # With no intercept, R² compares with predicting zero, and the centre is zero too.
        variance = spread / weight - (offset / weight) ** 2 * intercept
        varies = variance > (NOISE * max(-self.least, self.most)) ** 2 + 4 * NOISE * spread / weight
        mse = squares / weight
        if not np.isfinite(mse):
            raise overflow()
        r2, auc = (
            1 - mse / variance if varies else None,
            area_under_roc(self.outcomes) if self.outcomes else None,
        )
        return Metrics(int(n), mse, sizes / weight, r2, deviance / weight, auc)


@dataclass(slots=True)
class _Sums:
    errors: ErrorSums
    # Of the number columns.
    low: Floats
    high: Floats
    worst: tuple[Ints, Floats]

    def merged(self, other: "_Sums") -> "_Sums":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        worst = worst_rows(
            np.append(self.worst[0], other.worst[0]), np.append(self.worst[1], other.worst[1])
        )
        return _Sums(self.errors.merged(other.errors), low, high, worst)


def score(design: Design, predictor: RowPredictor) -> Scores:
    data, encoder = design.data, design.encoder
    sides = [data.splits.training, *[data.splits.holdout] * bool(data.fold_rows[-1])]
    family, intercept = predictor.family, data.spec.fit_intercept or predictor.family != GAUSSIAN
    if isinstance(predictor, LinearPredictor) and not (
        intercept and (family != GAUSSIAN or encoder.offsets)
    ):
        centre = predictor.centre[-1]
    else:
        centre = np.median(data.subsample.y[data.subsample.order])

    mean_weight = data.fold_weights[:-1].sum() / data.splits.n_train

    def of_piece(batch: Batch, index: Ints) -> _Sums:
        rows, values = batch.rows(encoder, index), batch.values
        y, eta = rows.target, predictor.linked(rows)
        losses = rows.weights * family.deviance(y, eta)
        errors = ErrorSums.of(family, y, eta, rows.weights, losses, centre)
        large = np.flatnonzero(losses > 10 * errors.sums[-1] / max(len(losses), 1))
        # A row that its weight alone makes large is not at fault.
        worst = worst_rows(
            batch.first_row + index[large],
            losses[large] * np.minimum(1, mean_weight / rows.weights[large]),
        )
        low, high = column_ranges(values.matrix, index)
        return _Sums(errors, low[values.columns], high[values.columns], worst)

    def of_batch(batch: Batch) -> list[_Sums]:
        return [
            over_pieces(
                row_pieces(batch, folds, encoder),
                partial(of_piece, batch),
                _Sums.merged,
            )
            for folds in sides
        ]

    seen, *unseen = data.reduce(of_batch, lambda left, right: list(map(_Sums.merged, left, right)))
    _refuse_tiny_columns([*data.columns.numbers, data.spec.target], seen)
    train, test = seen.errors, unseen[0].errors if unseen else None
    has_values = np.isfinite(seen.low)
    outcomes = test and test.outcomes
    held_out = bool(outcomes and (outcomes.sums[:, :2] > 0).sum(axis=0).min() >= _RANKED_HOLDOUT)
    outcomes = outcomes if held_out else train.outcomes
    return Scores(
        train.metrics(intercept),
        test.metrics(intercept) if test else None,
        np.where(has_values, seen.low, 0),
        np.where(has_values, seen.high, 0),
        (train.least, train.most),
        outcomes and ranking(outcomes, held_out),
        seen.worst,
    )


@kernel(INDEX, VECTOR)
def worst_rows(rows: Ints, losses: Floats) -> tuple[Ints, Floats]:
    """The largest first. Of equal ones, the earliest."""
    worst, count = np.empty(_WORST_ROWS + 1, np.int64), 0
    for i in range(len(losses)):
        at = count
        while at and losses[worst[at - 1]] < losses[i]:
            worst[at] = worst[at - 1]
            at -= 1
        worst[at], count = i, min(count + 1, _WORST_ROWS)
    return rows[worst[:count]], losses[worst[:count]]


def _refuse_tiny_columns(names: Sequence[str], train: _Sums) -> None:
    low, high = np.append(train.low, train.errors.least), np.append(train.high, train.errors.most)
    sizes = np.maximum(np.abs(low), np.abs(high))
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
    return np.array([len(y), weight, squares, sizes, offset, spread, 0.0]), least, most
