"""The last pass over the rows: metrics, and the training range of each column."""

from dataclasses import dataclass

import numpy as np

from service.compiled import FLOAT, VECTOR, Floats, Ints, kernel
from service.regression.design import over_pieces
from service.regression.frame import Frame
from service.regression.model import Metrics
from service.regression.training import Fits, Training
from service.solver.problem import NOISE
from service.solver.rows import Rows
from service.table import column_ranges

# Small enough that the second look at a piece finds it in cache.
_PIECE_CELLS = 1 << 19


@dataclass(slots=True)
class Line:
    """One fit, ready to apply to rows."""

    level: float
    centre: Floats
    slopes: Floats

    @classmethod
    def of(cls, fits: Fits, n_dense: int) -> "Line":
        scaling = fits.scaling
        centre, slopes = scaling.centre, np.zeros(len(scaling.origin) - 1)
        slopes[fits.terms] = fits.slopes[0]
        of_levels = float(centre[n_dense:-1] @ slopes[n_dense:])
        return cls(scaling.level(slopes) - of_levels, centre, slopes)

    def predict(self, rows: Rows) -> Floats:
        return rows.combine(self.level, self.centre, self.slopes)


@dataclass(slots=True)
class Tally:
    # Rows, then weighted sums of 1, residual², |residual|, y − centre and its square; then max |y|.
    sums: Floats
    largest_y: float
    low: Floats
    high: Floats

    def merged(self, other: "Tally") -> "Tally":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Tally(self.sums + other.sums, max(self.largest_y, other.largest_y), low, high)

    def metrics(self, intercept: bool) -> Metrics | None:
        n, weight, squares, sizes, offset, spread = self.sums.tolist()
        if not n:
            return None
        # With no intercept, R² compares with predicting zero, and the centre is zero too.
        variance = spread / weight - (offset / weight) ** 2 * intercept
        varies = variance > (NOISE * self.largest_y) ** 2 + 4 * NOISE * spread / weight
        mse = squares / weight
        return Metrics(int(n), mse, sizes / weight, 1 - mse / variance if varies else None)


def tally(whole: Training, line: Line) -> tuple[Tally, Tally]:
    """Of the training rows, and of the hold-out."""
    sample, lens = whole.design.sample, whole.design.lens
    spans = (sample.partition.training, sample.partition.holdout)

    def of_piece(frame: Frame, index: Ints) -> Tally:
        rows, values = lens.rows(frame, index), frame.values
        sums, largest = _sums(rows.y, line.predict(rows), rows.weights, line.centre[-1])
        low, high = column_ranges(values.matrix, index)
        return Tally(sums, largest, low[values.columns], high[values.columns])

    def of_frame(frame: Frame) -> list[Tally]:
        return [
            over_pieces(
                lens.pieces(frame, span, _PIECE_CELLS),
                lambda index: of_piece(frame, index),
                Tally.merged,
            )
            for span in spans
        ]

    train, test = sample.reduce(of_frame, lambda left, right: list(map(Tally.merged, left, right)))
    return train, test


@kernel(VECTOR, VECTOR, VECTOR, FLOAT, reorder=True)
def _sums(y: Floats, predicted: Floats, weights: Floats, centre: float) -> tuple[Floats, float]:
    weight = squares = sizes = offset = spread = largest = 0.0
    for i in range(len(y)):
        residual, deviation = y[i] - predicted[i], y[i] - centre
        weight += weights[i]
        squares += weights[i] * residual**2
        sizes += weights[i] * abs(residual)
        offset += weights[i] * deviation
        spread += weights[i] * deviation**2
        largest = max(largest, abs(y[i]))
    return np.array([len(y), weight, squares, sizes, offset, spread]), largest
