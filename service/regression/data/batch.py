"""One batch of rows, read and sorted into folds."""

from dataclasses import dataclass, replace

import numpy as np

from service.arrays import Floats, Ints, Keys, Mask
from service.columns.values import Columns, Values
from service.features.encoder import Encoder
from service.regression.data.role_columns import RoleColumns
from service.regression.data.splits import FoldRange, Splits
from service.runtime.kernels import INDEX, INT, VECTOR, kernel
from service.runtime.work import claim_memory, memory_scope
from service.solver.families import Family, Gaussian
from service.solver.rows import Rows
from service.table import Table


@dataclass(slots=True)
class ReadBatch:
    """A batch as it came, and as it was read."""

    table: Table
    values: Values
    y: Floats
    weights: Floats
    # The rows with a target and a weight.
    kept: Mask

    @classmethod
    def of(cls, roles: RoleColumns, columns: Columns, table: Table) -> "ReadBatch":
        y, weights, kept = roles.targets_and_weights(table)
        return cls(table, columns.read(table), y, weights, kept)

    def numbers(self, rows: slice, columns: Ints | None = None) -> Floats:
        """These rows of the number columns, with the target as the last."""
        values = self.values
        own = (
            values.columns
            if columns is None
            else values.columns[columns[columns < len(values.columns)]]
        )
        has_target = columns is None or len(own) < len(columns)
        return np.concatenate(
            [values.matrix[rows].take(own, 1), self.y[rows, None][:, :has_target]], 1
        )

    def sums(self, columns: Ints) -> Floats:
        return column_totals(self.numbers(slice(None), columns))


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
    family: Family
    first_row: int = 0
    # Each row's group or time, where there is one.
    units: Keys | None = None
    # Each row's number in the table, where rows have been picked from it.
    numbers: Ints | None = None

    @classmethod
    def of(cls, read: ReadBatch, splits: Splits) -> "Batch":
        table, values, y, weights, kept = read.table, read.values, read.y, read.weights, read.kept
        folds, places, units = splits.assign(table, values, y, kept)
        order, starts = _sorted_by_fold(folds, splits.n_folds + 1)
        if len(folds) < len(y):
            order, places = np.flatnonzero(kept)[order], _spread(places, kept)
            units = None if units is None else _spread(units, kept)
        return cls(
            values, y, weights, places, order, starts, splits.roles.family, table.first_row, units
        )

    def index(self, folds: FoldRange) -> Ints:
        starts = self.starts
        if folds.skip is None:
            return self.order[starts[folds.start] : starts[folds.stop]]
        before = self.order[starts[folds.start] : starts[folds.skip]]
        return np.concatenate([before, self.order[starts[folds.skip + 1] : starts[folds.stop]]])

    def sizes(self) -> Floats:
        """Of shape (2, folds): the number of rows in each, and their weight."""
        return _sizes(self.order, self.starts, self.weights)

    def row_numbers(self, index: Ints) -> Ints:
        return self.first_row + index if self.numbers is None else self.numbers[index]

    def is_copied_by(self, encoder: Encoder) -> bool:
        return not encoder.is_linear or self.values.may_have_gaps

    def rows(self, encoder: Encoder, index: Ints, exact: bool = False) -> Rows:
        if self.is_copied_by(encoder):
            with memory_scope():  # Encoding copies the terms a few times, briefly.
                claim_memory(8 * len(index) * encoder.n_dense * (6 if exact else 3))
        rows = encoder.encode(self.values, index, self.y[index], self.weights[index], exact)
        rows.units = None if self.units is None else self.units[index]
        if isinstance(self.family, Gaussian) and (rows.offsets is not None or self.family.domain):
            rows.untransformed, rows.y = rows.y, self.family.response(rows.y)
            rows.y = rows.y if rows.offsets is None else rows.y - rows.offsets
        return rows

    def rows_in(self, folds: FoldRange, encoder: Encoder) -> Rows:
        return self.rows(encoder, self.index(folds))

    def thinned(self, stride: int) -> "Batch":
        """Every `stride`th row of the shuffle: an even sample, whatever the batches are."""
        if stride == 1:
            return self
        order, starts = _thinned(self.order, self.starts, self.places, stride)
        return replace(self, order=order, starts=starts)

    def compacted(self) -> "Batch":
        """A copy of the rows in use, which lets the batch go."""
        rows = self.order
        return Batch(
            self.values.take(rows),
            self.y[rows],
            self.weights[rows],
            self.places[rows],
            np.arange(len(rows)),
            self.starts,
            self.family,
            units=None if self.units is None else self.units[rows],
            numbers=self.row_numbers(rows),
        )

    def joined(self, later: "Batch") -> "Batch":
        """For compacted batches."""
        batches = (self, later)
        folds = [
            np.repeat(np.arange(len(each.starts) - 1), np.diff(each.starts)) for each in batches
        ]
        order, starts = _sorted_by_fold(np.concatenate(folds), len(self.starts) - 1)
        y, weights = np.append(self.y, later.y), np.append(self.weights, later.weights)
        rows = np.append(self.order, later.order + len(self.y))[order]
        return Batch(
            self.values.joined(later.values),
            y,
            weights,
            np.append(self.places, later.places),
            rows,
            starts,
            self.family,
            units=None
            if self.units is None or later.units is None
            else np.append(self.units, later.units),
            numbers=np.concatenate([each.row_numbers(np.arange(len(each.y))) for each in batches]),
        )


def column_totals(matrix: Floats) -> Floats:
    """Gaps count as nothing. It is `np.nansum`, which takes several times as long on a few rows."""
    return np.asarray(matrix.sum(axis=0, where=matrix == matrix))


def _spread(values: np.ndarray, kept: Mask) -> np.ndarray:
    spread = np.zeros(len(kept), values.dtype)
    spread[kept] = values
    return spread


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


@kernel(INDEX, INDEX, VECTOR)
def _sizes(order: Ints, starts: Ints, weights: Floats) -> Floats:
    sizes = np.empty((2, len(starts) - 1))
    for fold in range(len(starts) - 1):
        weight = 0.0
        for at in range(starts[fold], starts[fold + 1]):
            weight += weights[order[at]]
        sizes[0, fold], sizes[1, fold] = starts[fold + 1] - starts[fold], weight
    return sizes
