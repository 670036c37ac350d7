"""The rows of one request, ready to be visited: in memory or batch by batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from service.caching import cached_property
from service.compiled import Floats, Ints
from service.errors import InvalidError, listed
from service.features.columns import Columns, sentinels
from service.features.reading import decide_readings
from service.regression.census import Census, RowFacts
from service.regression.frame import Frame
from service.regression.partition import Partition
from service.regression.recipe import Folding, Recipe
from service.regression.roles import assign_roles
from service.table import Source, Table

Result = TypeVar("Result")

# Residuals on this many rows place a 90% interval's coverage within about half a percent.
EXCERPT_ROWS = 5_000


@dataclass
class Sample:
    source: Source
    recipe: Recipe
    columns: Columns
    partition: Partition
    identifiers: Sequence[str]
    n_without_target: int
    # The number columns that may have gaps.
    maybe_gappy: Ints
    # The excerpt takes every `stride`th row of the shuffle.
    stride: int
    frame: Frame | None = None
    # The excerpt, and the rows and weight in each cell. The first pass notes them.
    _seen: tuple[Frame, Floats] | None = None

    @classmethod
    def of(cls, source: Source, recipe: Recipe, folding: Folding | None) -> "Sample":
        recipe, folding = assign_roles(recipe, folding, source.names)
        _check_lengths(
            source.n_rows, weights=recipe.weights, fold_ids=folding.fold_ids if folding else None
        )
        features, missing_words = recipe.features or [], recipe.conventions.missing_words
        measured = (recipe.target, recipe.weight_column, recipe.truth_column, recipe.time_column)
        names = [*features, *(name for name in measured if name is not None)]
        readings = decide_readings(source, names, set(recipe.categorical), recipe.conventions)
        facts = RowFacts(recipe, folding, readings)
        census = source.reduce(facts.names, partial(Census.of, facts), Census.merged)
        partition = Partition.plan(facts, census)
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
        excerpt_rows = min(EXCERPT_ROWS, max(200, 10_000_000 // len(features)))
        stride = 1 if partition.leave_one_out else -(-partition.n_kept // excerpt_rows)
        sample = cls(
            source, recipe, columns, partition, identifiers, census.no_target, maybe_gappy, stride
        )
        if isinstance(source, Table) or partition.leave_one_out:
            sample.load("Leave-one-out needs every row in memory").refuse_totals()
        return sample

    @property
    def names(self) -> list[str]:
        return [*self.columns.names, *self.partition.facts.names]

    def load(self, reason: str) -> Frame:
        """Hold every row in memory from now on."""
        if self.frame is None:
            self.source = table = self.source.load(self.names, reason)
            self.partition = replace(self.partition, offsets={0: 0})
            self.frame = Frame.of(table, self.columns, self.partition)
            self._seen = self.frame.thinned(self.stride), _sizes(self.frame)
        return self.frame

    def reduce(
        self, work: Callable[[Frame], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """`work` and `merge` may travel to another machine, so they must not hold the sample."""
        if self.frame is not None:
            return work(self.frame)
        columns, partition, stride = self.columns, self.partition, self.stride
        if self._seen is not None:
            return self.source.reduce(
                self.names, lambda table: work(Frame.of(table, columns, partition)), merge
            )

        def work_and_note(table: Table) -> tuple[Result, Frame, Floats]:
            frame = Frame.of(table, columns, partition)
            return work(frame), frame.thinned(stride).compacted(), _sizes(frame)

        result, excerpt, sizes = self.source.reduce(
            self.names,
            work_and_note,
            lambda a, b: (merge(a[0], b[0]), a[1].joined(b[1]), a[2] + b[2]),
        )
        self._seen = excerpt, sizes
        return result

    @cached_property
    def _noted(self) -> tuple[Frame, Floats]:
        if self._seen is None:
            self.reduce(lambda _: None, lambda *_: None)
        assert self._seen is not None
        return self._seen

    @property
    def excerpt(self) -> Frame:
        """An even sample of the rows, always in memory."""
        return self._noted[0]

    @property
    def cell_rows(self) -> Floats:
        return self._noted[1][0]  # type: ignore[no-any-return]

    @property
    def cell_weights(self) -> Floats:
        return self._noted[1][1]  # type: ignore[no-any-return]

    @property
    def in_memory(self) -> Frame:
        """Every row, once `load` has been called."""
        assert self.frame is not None
        return self.frame

    def regrouped(self, train: Ints, test: Ints, weights: Floats | None = None) -> "Sample":
        """These rows as the one training cell, and those as the hold-out."""
        frame = replace(
            self.in_memory,
            weights=self.in_memory.weights if weights is None else weights,
            order=np.concatenate([train, test]),
            starts=np.array([0, len(train), len(train) + len(test)]),
        )
        partition = replace(self.partition, n_cells=1, n_train=len(train), leave_one_out=False)
        return replace(
            self, partition=partition, stride=1, frame=frame, _seen=(frame, _sizes(frame))
        )


def _sizes(frame: Frame) -> Floats:
    rows = frame.starts[1:] - frame.starts[:-1]
    cells = np.arange(len(rows)).repeat(rows)
    return np.array([rows, np.bincount(cells, frame.weights[frame.order], len(rows))])


def _check_lengths(n_rows: int, **arrays: Sequence[object] | Floats | None) -> None:
    for option, array in arrays.items():
        if array is not None and len(array) != n_rows:
            raise InvalidError(
                "length_mismatch", f"`{option}` has {len(array):,} entries for {n_rows:,} rows."
            )
