"""One batch of rows, read and sorted into cells."""

from dataclasses import dataclass, replace

import numpy as np

from service.compiled import INDEX, INT, Floats, Ints, kernel
from service.errors import InvalidError
from service.features.columns import Columns, Values
from service.regression.partition import Partition, Span
from service.table import Table


@dataclass(slots=True)
class Frame:
    """Cell c holds the rows `order[starts[c]:starts[c + 1]]`; a row in no cell is not used."""

    values: Values
    y: Floats
    weights: Floats
    # Each row's place in the seeded shuffle.
    places: Ints
    order: Ints
    starts: Ints
    first_row: int = 0

    @classmethod
    def of(cls, table: Table, columns: Columns, partition: Partition) -> "Frame":
        y, weights, kept = partition.facts.targets_and_weights(table)
        cells, places = partition.place(table, kept)
        order, starts = _sorted_by_cell(cells, partition.n_cells + 1)
        if len(cells) < len(y):
            rows = np.flatnonzero(kept)
            order, spread = rows[order], np.zeros(len(y), dtype=np.int64)
            spread[rows], places = places, spread
        return cls(columns.read(table), y, weights, places, order, starts, table.first_row)

    def index(self, span: Span) -> Ints:
        starts = self.starts
        if span.skip is None:
            return self.order[starts[span.start] : starts[span.stop]]
        before = self.order[starts[span.start] : starts[span.skip]]
        return np.concatenate([before, self.order[starts[span.skip + 1] : starts[span.stop]]])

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

    def thinned(self, stride: int) -> "Frame":
        """Every `stride`th row of the shuffle: an even sample, whatever the batches are."""
        if stride == 1:
            return self
        order, starts = _thinned(self.order, self.starts, self.places, stride)
        return replace(self, order=order, starts=starts)

    def compacted(self) -> "Frame":
        """A copy of the rows in use, which lets the batch go."""
        rows, values = self.order, self.values
        matrix = values.matrix.take(rows, 0).take(values.columns, 1)
        own = Values(matrix, np.arange(matrix.shape[1]), values.codes[rows])
        return Frame(
            own,
            self.y[rows],
            self.weights[rows],
            self.places[rows],
            np.arange(len(rows)),
            self.starts,
        )

    def joined(self, later: "Frame") -> "Frame":
        """For compacted frames."""
        frames = (self, later)
        cells = [
            np.repeat(np.arange(len(each.starts) - 1), np.diff(each.starts)) for each in frames
        ]
        order, starts = _sorted_by_cell(np.concatenate(cells), len(self.starts) - 1)
        values = Values(
            np.concatenate([each.values.matrix for each in frames]),
            self.values.columns,
            np.concatenate([each.values.codes for each in frames]),
        )
        y, weights = np.append(self.y, later.y), np.append(self.weights, later.weights)
        rows = np.append(self.order, later.order + len(self.y))[order]
        return Frame(values, y, weights, np.append(self.places, later.places), rows, starts)


def _is_total(column: Floats) -> bool:
    return bool(abs(np.nansum(column[:-1]) - column[-1]) <= 1e-9 * abs(column[-1]))


@kernel(INDEX, INT)
def _sorted_by_cell(cells: Ints, n_cells: int) -> tuple[Ints, Ints]:
    starts = np.zeros(n_cells + 1, np.int64)
    for cell in cells:
        starts[cell + 1] += 1
    starts = np.cumsum(starts)
    order, ends = np.empty(len(cells), np.int64), starts.copy()
    for row in range(len(cells)):
        order[ends[cells[row]]] = row
        ends[cells[row]] += 1
    return order, starts


@kernel(INDEX, INDEX, INDEX, INT)
def _thinned(order: Ints, starts: Ints, places: Ints, stride: int) -> tuple[Ints, Ints]:
    chosen, new_starts = np.empty(len(order), np.int64), np.zeros(len(starts), np.int64)
    count = 0
    for cell in range(len(starts) - 1):
        for row in order[starts[cell] : starts[cell + 1]]:
            if places[row] % stride == 0:
                chosen[count] = row
                count += 1
        new_starts[cell + 1] = count
    return chosen[:count].copy(), new_starts
