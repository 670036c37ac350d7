"""The columns that describe rows (target, weight, time, group, fold), and a first count of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from service.compiled import Floats, Ints, Mask
from service.errors import InvalidError, TooLargeError, shown
from service.features.cells import Cells
from service.features.columns import read_numbers
from service.features.levels import canonical
from service.features.reading import NUMBER, Reading
from service.limits import MAX_GROUPS
from service.regression.recipe import Folding, Recipe
from service.table import Table

_WEIGHT_RANGE = 1e18
# Past this many distinct times, neighbours share a bucket, and cuts fall between buckets.
_TIME_BUCKETS = 1 << 18


@dataclass(frozen=True)
class RowFacts:
    """Reads the describing columns of any batch."""

    recipe: Recipe
    folding: Folding | None
    readings: Mapping[str, Reading]

    @property
    def names(self) -> list[str]:
        recipe, fold = self.recipe, self.folding.fold_column if self.folding else None
        roles = (recipe.target, recipe.weight_column, recipe.time_column, recipe.group_column, fold)
        return [name for name in (*roles, recipe.truth_column) if name is not None]

    def numbers(self, table: Table, name: str) -> Floats:
        reading = self.readings.get(name, NUMBER)
        if reading.kind in ("category", "identifier"):
            reading = NUMBER  # Reading it so names the first cell that is not a number.
        return read_numbers(table, name, reading, self.recipe.conventions.missing_words)

    def targets_and_weights(self, table: Table) -> tuple[Floats, Floats, Mask]:
        """Also which rows are kept: those with a target and a weight above zero."""
        recipe = self.recipe
        y = self.numbers(table, recipe.target)
        kept = y == y
        if recipe.weight_column is not None:
            weights = self.numbers(table, recipe.weight_column)
        elif recipe.weights is not None:
            weights = recipe.weights[table.first_row : table.first_row + table.n_rows]
        else:
            return y, np.ones(len(y)), kept
        usable = (weights == 0) | ((weights >= 1 / _WEIGHT_RANGE**2) & (weights <= _WEIGHT_RANGE))
        _refuse_any(
            kept & ~usable, table, recipe.weight_column, "invalid_weight",
            "weight is missing, negative or extreme. A weight is 0, or from 1e-36 to 1e18",
        )  # fmt: skip
        return y, weights, kept & (weights > 0)

    def times(self, table: Table, kept: Mask) -> Floats:
        name = self.recipe.time_column
        assert name is not None
        times = self.numbers(table, name)
        _refuse_any(kept & np.isnan(times), table, name, "missing_value", "time is missing")
        return times[kept] + 0.0  # Adding zero turns −0 into 0.

    def groups(self, table: Table, kept: Mask) -> tuple[list[str], Ints]:
        """The distinct labels, and each kept row's position among them."""
        assert self.recipe.group_column is not None
        return _labels(table, self.recipe.group_column, kept, "group")

    def folds(self, table: Table, kept: Mask) -> tuple[list[str], Ints]:
        assert self.folding is not None
        if self.folding.fold_column is not None:
            return _labels(table, self.folding.fold_column, kept, "fold")
        ids = (self.folding.fold_ids or ())[table.first_row : table.first_row + table.n_rows]
        positions = {label: at for at, label in enumerate(dict.fromkeys(ids))}
        inverse = np.fromiter(map(positions.__getitem__, ids), np.int64, len(ids))
        return [str(label) for label in positions], inverse[kept]

    def cutoff(self) -> float:
        """`test_from`, read as a cell of the time column."""
        given, name = self.recipe.test_from, self.recipe.time_column or ""
        cell = Table([name], np.empty((1, 0)), {}, {name: pa.chunked_array([[str(given)]])})
        try:
            return float(self.times(cell, np.ones(1, dtype=bool))[0])
        except InvalidError:
            raise InvalidError(
                "invalid_option",
                f"`test_from` must be spelled as the values of {shown(name)} are, or for dates "
                "as 2024-12-31.",
                column=name,
            ) from None


@dataclass
class Timeline:
    """How many rows fall at each time, in bounded memory and whatever the batches were."""

    keys: np.ndarray
    counts: Ints
    dropped_bits: int = 0

    @classmethod
    def of(cls, times: Floats) -> "Timeline":
        return cls(sortable(times), np.ones(len(times), dtype=np.int64))._compacted()

    def merged(self, other: "Timeline") -> "Timeline":
        bits = max(self.dropped_bits, other.dropped_bits)
        keys = [each.keys >> np.uint64(bits - each.dropped_bits) for each in (self, other)]
        counts = np.concatenate([self.counts, other.counts])
        return Timeline(np.concatenate(keys), counts, bits)._compacted()

    def _compacted(self) -> "Timeline":
        order = np.argsort(self.keys, kind="stable")
        keys, counts, bits = self.keys[order], self.counts[order], self.dropped_bits
        # Neighbours stay apart for as long as their highest differing bit is kept.
        differences = keys[1:] ^ keys[:-1]
        if np.count_nonzero(differences) >= _TIME_BUCKETS:
            extra = int(np.partition(differences, -_TIME_BUCKETS)[-_TIME_BUCKETS]).bit_length()
            keys, bits = keys >> np.uint64(extra), bits + extra
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]
        return Timeline(keys[starts], np.add.reduceat(counts, starts), bits)


def sortable(times: Floats) -> np.ndarray:
    """Unsigned integers in the same order as the floats."""
    bits = times.view(np.uint64)
    return np.where(times < 0, ~bits, bits | np.uint64(1 << 63))


@dataclass
class Census:
    # The number of kept rows in each batch, by the batch's first row.
    kept: dict[int, int]
    no_target: int
    timeline: Timeline | None = None
    after_cutoff: int = 0
    groups: Counter[str] | None = None
    folds: Counter[str] | None = None

    @classmethod
    def of(cls, facts: RowFacts, table: Table) -> "Census":
        recipe, folding = facts.recipe, facts.folding
        y, _, kept = facts.targets_and_weights(table)
        census = cls({table.first_row: int(np.count_nonzero(kept))}, int(np.count_nonzero(y != y)))
        if recipe.time_column is not None:
            times = facts.times(table, kept)
            earlier = times if recipe.test_from is None else times[times < facts.cutoff()]
            census.timeline, census.after_cutoff = Timeline.of(earlier), len(times) - len(earlier)
        if recipe.group_column is not None:
            census.groups = _count(*facts.groups(table, kept))
        if folding and (folding.fold_ids is not None or folding.fold_column is not None):
            census.folds = _count(*facts.folds(table, kept))
        return census

    def merged(self, other: "Census") -> "Census":
        self.kept |= other.kept
        self.no_target += other.no_target
        self.after_cutoff += other.after_cutoff
        if self.timeline and other.timeline:
            self.timeline = self.timeline.merged(other.timeline)
        for mine, theirs in ((self.groups, other.groups), (self.folds, other.folds)):
            if mine is not None:
                mine.update(theirs)
                _check_count(len(mine))
        return self


def _labels(table: Table, name: str, kept: Mask, role: str) -> tuple[list[str], Ints]:
    cells = Cells.of(table, name)
    _check_count(len(cells.values) - 1)
    _refuse_any(
        kept & cells.among([""])[cells.inverse], table, name, "missing_value", f"{role} is missing"
    )
    return list(map(canonical, cells.values.to_pylist())), cells.inverse[kept].astype(np.int64)


def _count(labels: list[str], inverse: Ints) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(inverse).tolist(), strict=False):
        if count:
            counts[label] += count
    return counts


def _check_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise TooLargeError("too_many_groups", f"There are more than {MAX_GROUPS:,} groups.")


def _refuse_any(bad: Mask, table: Table, column: str | None, code: str, fault: str) -> None:
    if bad.any():
        row = table.first_row + int(bad.argmax())
        raise InvalidError(code, f"In row {row} the {fault}.", row=row, column=column)
