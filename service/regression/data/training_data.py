"""The rows of one request, ready to be visited: in memory or batch by batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from service.arrays import Floats, Ints
from service.columns.cells import unsupported_column
from service.columns.reading import NUMBER, Readings, decide_readings
from service.columns.values import Columns
from service.errors import InvalidError, listed
from service.regression.data.batch import Batch, ReadBatch
from service.regression.data.counts import RowCounts
from service.regression.data.inspection import Inspection, Inspector
from service.regression.data.role_columns import RoleColumns
from service.regression.data.roles import assign_roles
from service.regression.data.splits import Splits
from service.regression.data.target import with_family
from service.regression.spec import FitSpec, FoldSpec
from service.runtime.caching import cached_property
from service.runtime.work import claim_memory
from service.solver.families import GAUSSIAN, Family, LogGaussian
from service.table import BYTES_A_ROW, Source, Table

Result = TypeVar("Result")

# Residuals on this many rows place a 90% interval's coverage within about half a percent.
SUBSAMPLE_ROWS = 5_000


@dataclass
class TrainingData:
    source: Source
    spec: FitSpec
    columns: Columns
    splits: Splits
    inspection: Inspection
    # The number columns that may have gaps.
    maybe_gappy: Ints
    # The subsample takes every `stride`th row of the shuffle.
    stride: int
    batch: Batch | None = None
    # The subsample, and the rows and weight in each fold. The first pass notes them.
    _seen: tuple[Batch, Floats] | None = None

    @classmethod
    def of(cls, source: Source, spec: FitSpec, fold_spec: FoldSpec | None) -> "TrainingData":
        were_named = spec.features is not None
        spec, fold_spec = assign_roles(spec, fold_spec, source.names)
        _check_lengths(
            source.n_rows, weights=spec.weights, fold_ids=fold_spec.fold_ids if fold_spec else None
        )
        if (last := max(spec.exclude_rows, default=0)) >= source.n_rows:
            raise InvalidError(
                "invalid_option",
                f"`exclude_rows` has {last:,}, but the last row is {source.n_rows - 1:,}.",
            )
        if isinstance(source, Table):
            claim_memory(BYTES_A_ROW * source.n_rows)
        features, missing_words = spec.features or [], spec.conventions.missing_words
        if spec.offset_names:  # They are read as features are, in training and at prediction.
            features = list(dict.fromkeys([*features, *spec.offset_names]))
        measured = (spec.target, spec.weight_column, spec.truth_column, spec.time_column)
        names = [*features, *(name for name in measured if name is not None)]
        amounts = (*measured[:3], *spec.offset_names)
        readings = decide_readings(source, names, set(spec.categorical), spec.conventions, amounts)
        for name in readings.of.keys() & spec.offset_names:
            if readings.of[name].kind != "number":
                readings.of[name] = NUMBER  # So that reading it names the first cell that is none.
        roles = with_family(source, RoleColumns(spec, fold_spec, readings.of))
        if spec.exposure_column is not None and roles.family == GAUSSIAN:
            raise InvalidError(
                "invalid_option",
                "`exposure_column` multiplies the prediction, which needs a log link. Set "
                "`family` to poisson, gamma or tweedie, or `target_transform` to log.",
            )
        counts = source.reduce(
            roles.names, partial(RowCounts.of, roles, source.n_rows), RowCounts.merged
        )
        claim_memory(300 * len(counts.groups or ()))
        columns, identifiers = _feature_columns(features, readings, missing_words, were_named)
        inspector = Inspector(source, roles, columns, identifiers)
        inspector.refuse_totals()
        copies, share_of_copies = inspector.copies(counts.targets)
        splits = Splits.plan(roles, counts, copies or inspector.tallies())
        n_without_target = counts.no_target - source.origin.n_empty_rows
        inspection = Inspection(
            readings,
            identifiers,
            n_without_target,
            inspector.row_counters(),
            share_of_copies,
            (counts.low, counts.high),
        )
        suspects = set(features) if missing_words else {*source.gappy, *columns.readings}
        maybe_gappy = np.flatnonzero([name in suspects for name in columns.numbers if suspects])
        subsample_rows = min(SUBSAMPLE_ROWS, max(200, 10_000_000 // len(columns.names)))
        stride = 1 if splits.leave_one_out else -(-splits.n_kept // subsample_rows)
        data = cls(source, spec, columns, splits, inspection, maybe_gappy, stride)
        if source is inspector.first.table:
            data._hold(inspector.first)
        elif splits.leave_one_out:
            data.load("Leave-one-out needs every row in memory")
        return data

    @property
    def family(self) -> Family:
        return self.splits.roles.family

    @property
    def names(self) -> list[str]:
        return [*self.columns.names, *self.splits.roles.names]

    def load(self, reason: str) -> Batch:
        """Hold every row in memory from now on."""
        if self.batch is None:
            table = self.source.load(self.names, reason)
            claim_memory(BYTES_A_ROW * table.n_rows)
            self._hold(ReadBatch.of(self.splits.roles, self.columns, table))
        return self.in_memory

    def _hold(self, read: ReadBatch) -> None:
        self.source, self.splits.offsets = read.table, {0: 0}
        self.batch = Batch.of(read, self.splits)
        self._seen = self.batch.thinned(self.stride), self.batch.sizes()

    def reduce(
        self, work: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`work` and `merge` may travel to another machine, so they must not hold `self`."""
        if self.batch is not None:
            return work(self.batch)
        columns, splits, stride = self.columns, self.splits, self.stride
        if self._seen is not None:
            return self.source.reduce(
                self.names,
                lambda table: work(Batch.of(ReadBatch.of(splits.roles, columns, table), splits)),
                merge,
            )

        def work_and_note(table: Table) -> tuple[Result, Batch, Floats]:
            batch = Batch.of(ReadBatch.of(splits.roles, columns, table), splits)
            return work(batch), batch.thinned(stride).compacted(), batch.sizes()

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

    def under(self, family: Family) -> "TrainingData":
        """The same rows and folds, with a target that this family allows."""
        spec = replace(
            self.spec,
            family=family.name,
            target_transform="log" if isinstance(family, LogGaussian) else None,
        )
        splits = replace(self.splits, roles=replace(self.splits.roles, spec=spec, family=family))
        subsample, sizes = self._noted
        batch = self.batch and replace(self.batch, family=family)
        return replace(
            self,
            spec=spec,
            splits=splits,
            batch=batch,
            _seen=(replace(subsample, family=family), sizes),
        )

    def regrouped(self, train: Ints, test: Ints, weights: Floats | None = None) -> "TrainingData":
        """These rows as the one training fold, and those as the hold-out."""
        batch = replace(
            self.in_memory,
            weights=self.in_memory.weights if weights is None else weights,
            order=np.concatenate([train, test]),
            starts=np.array([0, len(train), len(train) + len(test)]),
        )
        splits = replace(self.splits, n_folds=1, n_train=len(train), leave_one_out=False)
        return replace(self, splits=splits, stride=1, batch=batch, _seen=(batch, batch.sizes()))


def _feature_columns(
    features: Sequence[str], readings: Readings, missing_words: frozenset[str], were_named: bool
) -> tuple[Columns, list[str]]:
    """The features that can be used, and the identifiers that are left out."""
    own = (
        {name: readings.of[name] for name in features if name in readings.of} if readings.of else {}
    )
    left_out = [name for name, reading in own.items() if reading.kind == "identifier"]
    if not left_out:
        return Columns(features, own, missing_words), []
    if were_named and readings.nested:
        raise unsupported_column(readings.nested[0])
    own = {name: reading for name, reading in own.items() if reading.kind != "identifier"}
    features = [name for name in features if name in own or name not in readings.of]
    if not features:
        reasons = [f" They look like {reason}." for reason in islice(readings.unread.values(), 1)]
        raise InvalidError(
            "no_features",
            f"The only features, {listed(left_out)}, differ in nearly every row.{''.join(reasons)} "
            "Name them in `categorical` to use them as they are.",
        )
    return Columns(features, own, missing_words), [
        name for name in left_out if name not in readings.nested
    ]


def _check_lengths(n_rows: int, **arrays: Sequence[object] | Floats | None) -> None:
    for option, array in arrays.items():
        if array is not None and len(array) != n_rows:
            raise InvalidError(
                "length_mismatch", f"`{option}` has {len(array):,} entries for {n_rows:,} rows."
            )
