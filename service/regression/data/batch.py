"""One batch of rows, read and sorted into folds."""

from dataclasses import dataclass, replace

import numpy as np

from service.arrays import Floats, Ints
from service.columns.values import Columns, Values
from service.errors import InvalidError
from service.features.encoder import Encoder
from service.regression.data.splits import FoldRange, Splits
from service.runtime.kernels import INDEX, INT, kernel
from service.solver.rows import Rows
from service.table import Table


@dataclass(slots=True)
class Batch:
    """Fold c holds the rows `order[starts[c]:starts[c + 1]]`; a row in no fold is not used."""

    values: Values
    y: Floats
    weights: Floats
    # Each row's place in the seeded shuffle.
    places: Ints
    order: Ints
    starts: Ints
    first_row: int = 0

    @classmethod
    def of(cls, table: Table, columns: Columns, splits: Splits) -> "Batch":
        y, weights, kept = splits.roles.targets_and_weights(table)
        folds, places = splits.assign(table, kept)
        order, starts = _sorted_by_fold(folds, splits.n_folds + 1)
        if len(folds) < len(y):
            rows = np.flatnonzero(kept)
            order, spread = rows[order], np.zeros(len(y), dtype=np.int64)
            spread[rows], places = places, spread
        return cls(columns.read(table), y, weights, places, order, starts, table.first_row)

    def index(self, folds: FoldRange) -> Ints:
        starts = self.starts
        if folds.skip is None:
            return self.order[starts[folds.start] : starts[folds.stop]]
        before = self.order[starts[folds.start] : starts[folds.skip]]
        return np.concatenate([before, self.order[starts[folds.skip + 1] : starts[folds.stop]]])

    def rows(self, encoder: Encoder, index: Ints, exact: bool = False) -> Rows:
        return encoder.encode(self.values, index, self.y[index], self.weights[index], exact)

    def rows_in(self, folds: FoldRange, encoder: Encoder) -> Rows:
        return self.rows(encoder, self.index(folds))

    def refuse_totals(self) -> None:
        """A spreadsheet's last row is often the sum of the others, and would wreck the fit."""
        y, values, last = self.y, self.values, len(self.y) - 1
        if last < 5 or not y[last] or not self.weights[last] or not _is_total(y):
            return
        features = (values.matrix[:, column] for column in values.columns)
        if all(np.isnan(x[last]) or _is_total(x) for x in features) and (y[:last] != 0).sum() > 1:
            raise InvalidError(
                "totals_row",
                f"Row {last}, the last, is the sum of the others. Delete it.",
                row=last,
            )

    def thinned(self, stride: int) -> "Batch":
        """Every `stride`th row of the shuffle: an even sample, whatever the batches are."""
        if stride == 1:
            return self
        order, starts = _thinned(self.order, self.starts, self.places, stride)
        return replace(self, order=order, starts=starts)

    def compacted(self) -> "Batch":
        """A copy of the rows in use, which lets the batch go."""
        rows, values = self.order, self.values
        matrix = values.matrix.take(rows, 0).take(values.columns, 1)
        own = Values(matrix, np.arange(matrix.shape[1]), values.codes[rows], values.may_have_gaps)
        return Batch(
            own,
            self.y[rows],
            self.weights[rows],
            self.places[rows],
            np.arange(len(rows)),
            self.starts,
        )

    def joined(self, later: "Batch") -> "Batch":
        """For compacted batches."""
        batches = (self, later)
        folds = [
            np.repeat(np.arange(len(each.starts) - 1), np.diff(each.starts)) for each in batches
        ]
        order, starts = _sorted_by_fold(np.concatenate(folds), len(self.starts) - 1)
        values = Values(
            np.concatenate([each.values.matrix for each in batches]),
            self.values.columns,
            np.concatenate([each.values.codes for each in batches]),
            self.values.may_have_gaps or later.values.may_have_gaps,
        )
        y, weights = np.append(self.y, later.y), np.append(self.weights, later.weights)
        rows = np.append(self.order, later.order + len(self.y))[order]
        return Batch(values, y, weights, np.append(self.places, later.places), rows, starts)


def _is_total(column: Floats) -> bool:
    return bool(abs(np.nansum(column[:-1]) - column[-1]) <= 1e-9 * abs(column[-1]))


@kernel(INDEX, INT)
def _sorted_by_fold(folds: Ints, n_folds: int) -> tuple[Ints, Ints]:
    starts = np.zeros(n_folds + 1, np.int64)
    for fold in folds:
        starts[fold + 1] += 1
    starts = np.cumsum(starts)
    order, ends = np.empty(len(folds), np.int64), starts.copy()
    for row in range(len(folds)):
        order[ends[folds[row]]] = row
        ends[folds[row]] += 1
    return order, starts


@kernel(INDEX, INDEX, INDEX, INT)
def _thinned(order: Ints, starts: Ints, places: Ints, stride: int) -> tuple[Ints, Ints]:
    chosen, new_starts = np.empty(len(order), np.int64), np.zeros(len(starts), np.int64)
    count = 0
    for fold in range(len(starts) - 1):
        for row in order[starts[fold] : starts[fold + 1]]:
            if places[row] % stride == 0:
                chosen[count] = row
                count += 1
        new_starts[fold + 1] = count
    return chosen[:count].copy(), new_starts
