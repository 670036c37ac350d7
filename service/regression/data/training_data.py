"""The rows of one request, ready to be visited: in memory or batch by batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from service.arrays import Floats, Ints
from service.columns.reading import decide_readings
from service.columns.values import Columns, sentinels
from service.errors import InvalidError, listed
from service.regression.data.batch import Batch
from service.regression.data.counts import RowCounts
from service.regression.data.role_columns import RoleColumns
from service.regression.data.roles import assign_roles
from service.regression.data.splits import Splits
from service.regression.spec import FitSpec, FoldSpec
from service.runtime.caching import cached_property
from service.table import Source, Table

Result = TypeVar("Result")

# Residuals on this many rows place a 90% interval's coverage within about half a percent.
SUBSAMPLE_ROWS = 5_000


@dataclass
class TrainingData:
    source: Source
    spec: FitSpec
    columns: Columns
    splits: Splits
    identifiers: Sequence[str]
    n_without_target: int
    # The number columns that may have gaps.
    maybe_gappy: Ints
    # The subsample takes every `stride`th row of the shuffle.
    stride: int
    batch: Batch | None = None
    # The subsample, and the rows and weight in each fold. The first pass notes them.
    _seen: tuple[Batch, Floats] | None = None

    @classmethod
    def of(cls, source: Source, spec: FitSpec, fold_spec: FoldSpec | None) -> "TrainingData":
        spec, fold_spec = assign_roles(spec, fold_spec, source.names)
        _check_lengths(
            source.n_rows, weights=spec.weights, fold_ids=fold_spec.fold_ids if fold_spec else None
        )
        features, missing_words = spec.features or [], spec.conventions.missing_words
        measured = (spec.target, spec.weight_column, spec.truth_column, spec.time_column)
        names = [*features, *(name for name in measured if name is not None)]
        readings = decide_readings(source, names, set(spec.categorical), spec.conventions)
        roles = RoleColumns(spec, fold_spec, readings)
        counts = source.reduce(roles.names, partial(RowCounts.of, roles), RowCounts.merged)
        splits = Splits.plan(roles, counts)
        own = {name: readings[name] for name in features if name in readings} if readings else {}
        identifiers = [name for name, reading in own.items() if reading.kind == "identifier"]
        if identifiers:
            features = [name for name in features if name not in identifiers]
            own = {name: own[name] for name in features if name in own}
            if not features:
                raise InvalidError(
                    "no_features",
                    f"The only features, {listed(identifiers)}, differ in nearly every row. "
                    "Name them in `categorical` to use them all the same.",
                )
        columns = Columns(features, own, missing_words)
        suspects = set(features) if sentinels(missing_words) else {*source.gappy, *own}
        maybe_gappy = np.flatnonzero([name in suspects for name in columns.numbers if suspects])
        subsample_rows = min(SUBSAMPLE_ROWS, max(200, 10_000_000 // len(features)))
        stride = 1 if splits.leave_one_out else -(-splits.n_kept // subsample_rows)
        data = cls(
            source, spec, columns, splits, identifiers, counts.no_target, maybe_gappy, stride
        )
        if isinstance(source, Table) or splits.leave_one_out:
            data.load("Leave-one-out needs every row in memory").refuse_totals()
        return data

    @property
    def names(self) -> list[str]:
        return [*self.columns.names, *self.splits.roles.names]

    def load(self, reason: str) -> Batch:
        """Hold every row in memory from now on."""
        if self.batch is None:
            self.source = table = self.source.load(self.names, reason)
            self.splits = replace(self.splits, offsets={0: 0})
            self.batch = Batch.of(table, self.columns, self.splits)
            self._seen = self.batch.thinned(self.stride), _sizes(self.batch)
        return self.batch

    def reduce(
        self, work: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`work` and `merge` may travel to another machine, so they must not hold `self`."""
        if self.batch is not None:
            return work(self.batch)
        columns, splits, stride = self.columns, self.splits, self.stride
        if self._seen is not None:
            return self.source.reduce(
                self.names, lambda table: work(Batch.of(table, columns, splits)), merge
            )

        def work_and_note(table: Table) -> tuple[Result, Batch, Floats]:
            batch = Batch.of(table, columns, splits)
            return work(batch), batch.thinned(stride).compacted(), _sizes(batch)

        result, subsample, sizes = self.source.reduce(
            self.names,
            work_and_note,
            lambda a, b: (merge(a[0], b[0]), a[1].joined(b[1]), a[2] + b[2]),
        )
        self._seen = subsample, sizes
        return result

    @cached_property
    def _noted(self) -> tuple[Batch, Floats]:
        """Asking before any pass has been made costs a pass of its own."""
        if self._seen is None:
            self.reduce(lambda _: None, lambda *_: None)
        assert self._seen is not None
        return self._seen

    @property
    def subsample(self) -> Batch:
        """An even sample of the rows, always in memory."""
        return self._noted[0]

    @property
    def fold_rows(self) -> Floats:
        """The rows in each fold, and last in the hold-out."""
        return self._noted[1][0]  # type: ignore[no-any-return]

    @property
    def fold_weights(self) -> Floats:
        return self._noted[1][1]  # type: ignore[no-any-return]

    @cached_property
    def test_folds(self) -> list[int]:
        """The folds that are held out in turn. One that the caller gave can be left empty."""
        folds: list[int] = np.flatnonzero(self.fold_rows[:-1]).tolist()
        return folds[1:] if self.splits.forward else folds

    @property
    def in_memory(self) -> Batch:
        """Every row, once `load` has been called."""
        assert self.batch is not None
        return self.batch

    def regrouped(self, train: Ints, test: Ints, weights: Floats | None = None) -> "TrainingData":
        """These rows as the one training fold, and those as the hold-out."""
        batch = replace(
            self.in_memory,
            weights=self.in_memory.weights if weights is None else weights,
            order=np.concatenate([train, test]),
            starts=np.array([0, len(train), len(train) + len(test)]),
        )
        splits = replace(self.splits, n_folds=1, n_train=len(train), leave_one_out=False)
        return replace(self, splits=splits, stride=1, batch=batch, _seen=(batch, _sizes(batch)))


def _sizes(batch: Batch) -> Floats:
    rows = batch.starts[1:] - batch.starts[:-1]
    folds = np.arange(len(rows)).repeat(rows)
    return np.array([rows, np.bincount(folds, batch.weights[batch.order], len(rows))])


def _check_lengths(n_rows: int, **arrays: Sequence[object] | Floats | None) -> None:
    for option, array in arrays.items():
        if array is not None and len(array) != n_rows:
            raise InvalidError(
                "length_mismatch", f"`{option}` has {len(array):,} entries for {n_rows:,} rows."
            )
