"""What is looked at before rows are split: totals, copied rows and row counters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from service.arrays import Floats, Ints
from service.columns.reading import Readings
from service.columns.values import Columns
from service.regression.data.batch import ReadBatch
from service.regression.data.copies import Copies, Repeats, row_hashes
from service.regression.data.role_columns import RoleColumns
from service.regression.data.row_counters import row_counters
from service.regression.data.totals import refuse_totals
from service.table import Source

Result = TypeVar("Result")


@dataclass
class Inspection:
    """What the findings need to know of the table."""

    readings: Readings
    identifiers: list[str]
    n_without_target: int
    row_counters: list[str]
    share_of_copies: float
    target_range: tuple[float, float]


class Inspector:
    def __init__(
        self, source: Source, roles: RoleColumns, columns: Columns, identifiers: Sequence[str]
    ) -> None:
        self._source, self._read = source, partial(ReadBatch.of, roles, columns)
        self._roles, self._columns = roles, columns
        # An identifier may be where a total has its label.
        self._names = [*columns.names, *roles.names, *identifiers]
        self._head = list(map(self._read, source.end_batches(self._names)))
        self.first = self._head[0]

    def refuse_totals(self) -> None:
        source, is_whole = self._source, self._source is self.first.table
        tail = (
            self._head
            if is_whole
            else list(map(self._read, source.end_batches(self._names, last=True)))
        )

        def sums(columns: Ints) -> Floats:
            return self._reduce(lambda batch: batch.sums(columns), np.add)

        refuse_totals(self._head, tail, source.n_rows, sums)

    def row_counters(self) -> list[str]:
        found = row_counters(self._columns.numbers, self.first.values, self.first.y)
        return [name for name in found if self._columns.reading(name).kind == "number"]

    def copies(self, targets: Repeats) -> tuple[Copies | None, float]:
        """With their share of the rows.

        None if there are few, or if groups or times already keep copies together.
        """
        roles, shape = self._roles, (self._source.n_rows, len(self._columns.names))
        if roles.spec.group_column or roles.spec.time_column or not targets.may_matter(*shape):
            return None, 0.0

        def of_batch(batch: ReadBatch) -> Copies:
            return Copies.of(row_hashes(batch.values, batch.y, batch.kept), shape[0])

        found, first = self._reduce(of_batch, Copies.merged), self.first
        may_matter = found.repeats.may_matter(*shape)
        share = found.share(first.values, first.y, first.kept) if may_matter else 0.0
        return found if share else None, share

    def tallies(self) -> Copies | None:
        """If weights count each label in a row of its own, the pairs of rows that belong together.

        Held out alone, each would be predicted from its opposite.
        """
        spec, n_rows = self._roles.spec, self._source.n_rows
        if self._roles.labels is None or (spec.weights is None and spec.weight_column is None):
            return None

        def of_batch(batch: ReadBatch) -> Copies:
            return Copies.of(row_hashes(batch.values, 0 * batch.y, batch.kept), n_rows)

        found = self._reduce(of_batch, Copies.merged)
        return replace(found, differ_in_target=True) if found.repeats.are_pairs else None

    def _reduce(
        self, work: Callable[[ReadBatch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        if self._source is self.first.table:
            return work(self.first)
        read = self._read
        return self._source.reduce(self._names, lambda table: work(read(table)), merge)
