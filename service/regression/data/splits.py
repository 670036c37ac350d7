"""Which fold each row is in. Training folds count from 0, and the hold-out is the one after."""

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ridgeline.limits import MAX_FOLDS
from service.arrays import Floats, Ints, Keys, Mask
from service.columns.levels import in_order
from service.columns.values import Values
from service.errors import InvalidError, TooLargeError
from service.limits import MAX_LEAVE_ONE_OUT_ROWS
from service.regression.data.copies import Copies, buckets_of, row_hashes
from service.regression.data.counts import RowCounts
from service.regression.data.histogram import sortable
from service.regression.data.role_columns import RoleColumns
from service.regression.data.shuffle import shuffled_places
from service.regression.spec import FoldSpec
from service.table import Table


class FoldRange(NamedTuple):
    """The folds from `start` up to `stop`, less the one at `skip`."""

    start: int
    stop: int
    skip: int | None = None

    def folds(self) -> Ints:
        folds = np.arange(self.start, self.stop)
        return folds if self.skip is None else folds[folds != self.skip]


@dataclass
class Splits:
    """Rows are placed from their own values and number, so batching cannot change the answer."""

    roles: RoleColumns
    n_kept: int
    # How many kept rows come before each batch, by the batch's first row.
    offsets: dict[int, int]
    n_train: int
    n_folds: int = 1
    forward: bool = False
    leave_one_out: bool = False
    # Times are cut at these keys, once their low bits are dropped. The last starts the hold-out.
    time_cuts: np.ndarray | None = None
    dropped_bits: int = 0
    # Each group's number, and by that its fold.
    group_numbers: dict[str, int] | None = None
    group_folds: Ints | None = None
    # How many groups, or distinct times, the training rows have.
    n_training_units: int = 0
    # How many groups of one size would tell as much as the training groups do.
    effective_groups: float = 0.0
    # For a binomial target: the positive rows in all, and before each batch.
    n_positive: int = 0
    positive_offsets: dict[int, int] | None = None
    label_folds: dict[str, int] | None = None
    # Where rows are copied, the fold of each bucket of hashes.
    bucket_folds: Ints | None = None
    hashes_target: bool = True

    @classmethod
    def plan(cls, roles: RoleColumns, counts: RowCounts, copies: Copies | None) -> "Splits":
        sizes = [counts.kept[first] for first in sorted(counts.kept)]
        n_kept, fraction = sum(sizes), roles.spec.test_fraction
        offsets = dict(zip(sorted(counts.kept), accumulate([0, *sizes]), strict=False))
        n_test = max(1, round(fraction * n_kept)) if fraction else 0
        plan = cls(roles, n_kept, offsets, n_kept - n_test)
        plan._check_rows()
        if counts.positives:
            positives = [counts.positives[first] for first in offsets]
            plan.n_positive = sum(positives)
            plan.positive_offsets = dict(zip(offsets, accumulate([0, *positives]), strict=False))
        if counts.folds is not None:
            plan.label_folds = {label: at for at, label in enumerate(in_order(counts.folds))}
            plan.n_folds = plan._check_folds(len(plan.label_folds), len(plan.label_folds), "folds")
        if counts.times is not None:
            plan._cut_times(counts)
        elif counts.groups is not None:
            folds = plan._deal_groups(counts.groups)
            plan.group_numbers = {label: at for at, label in enumerate(folds)}
            plan.group_folds = np.array(list(folds.values()), dtype=np.int64)
            plan.n_training_units = int(np.count_nonzero(plan.group_folds < plan.n_folds))
            rows = np.array([counts.groups[label] for label in folds], float)[
                plan.group_folds < plan.n_folds
            ]
            plan.effective_groups = rows.sum() ** 2 / (rows @ rows)
        elif copies and plan._can_deal(copies):
            plan._deal_copies(copies)
        elif roles.fold_spec and plan.label_folds is None:
            plan.leave_one_out = roles.fold_spec.folds == "loo"
            plan.n_folds = plan._fold_count(plan.n_train, "training rows")
        plan._check_rows()
        return plan

    @property
    def training(self) -> FoldRange:
        return FoldRange(0, self.n_folds)

    @property
    def holdout(self) -> FoldRange:
        return FoldRange(self.n_folds, self.n_folds + 1)

    def split(self, fold: int) -> tuple[FoldRange, FoldRange]:
        """The folds to train on and to test on when this one is held out."""
        train = FoldRange(0, fold) if self.forward else FoldRange(0, self.n_folds, fold)
        return train, FoldRange(fold, fold + 1)

    def assign(
        self, table: Table, values: Values, y: Floats, kept: Mask
    ) -> tuple[Ints, Ints, Keys | None]:
        """Each kept row's fold, its place in the seeded shuffle, and its group or time."""
        roles, count, keys = self.roles, int(np.count_nonzero(kept)), None
        places = shuffled_places(self.offsets[table.first_row], count, self.n_kept, roles.spec.seed)
        if self.time_cuts is not None:
            times = roles.times(table, kept)
            keys = sortable(times) >> np.uint64(self.dropped_bits)
            folds = np.searchsorted(self.time_cuts, keys, "right")
            folds[folds == len(self.time_cuts)] = self.n_folds
            if roles.spec.test_from is not None:
                folds[times >= roles.cutoff()] = self.n_folds
        elif self.group_numbers is not None and self.group_folds is not None:
            numbers = _look_up(self.group_numbers, *roles.groups(table, kept))
            folds, keys = self.group_folds[numbers], numbers.astype(np.uint64)
        elif self.bucket_folds is not None:
            folds = self.bucket_folds[buckets_of(row_hashes(values, y * self.hashes_target, kept))]
        elif self.positive_offsets is not None:
            folds = self._stratified(
                y[kept] > 0, self.offsets[table.first_row], self.positive_offsets[table.first_row]
            )
        else:
            folds = places * self.n_folds
            folds //= self.n_train
            np.minimum(folds, self.n_folds, out=folds)
        if self.label_folds is not None:
            given = _look_up(self.label_folds, *roles.folds(table, kept))
            folds = np.where(folds == self.n_folds, folds, given)
        return folds, places, keys

    def _stratified(self, is_positive: Mask, before: int, positives_before: int) -> Ints:
        """Each label is shuffled apart, and its training rows are dealt to the folds in turn."""
        trained = round(self.n_positive * self.n_train / self.n_kept)
        strata = (
            (is_positive, positives_before, self.n_positive, trained, 0),
            (
                ~is_positive,
                before - positives_before,
                self.n_kept - self.n_positive,
                self.n_train - trained,
                trained,
            ),
        )
        folds = np.empty(len(is_positive), np.int64)
        for rows, first, total, n_train, dealt in strata:
            places = shuffled_places(
                first, int(np.count_nonzero(rows)), total, self.roles.spec.seed
            )
            folds[rows] = np.where(places < n_train, (dealt + places) % self.n_folds, self.n_folds)
        return folds

    @property
    def _makes_folds(self) -> bool:
        return self.roles.fold_spec is not None and self.label_folds is None

    def _cut_times(self, counts: RowCounts) -> None:
        assert counts.times is not None
        keys, rows = counts.times.keys, np.cumsum(counts.times.sums)
        spec, end = self.roles.spec, len(keys)
        if spec.test_from is not None and not (counts.after_cutoff and end):
            side = "at or after" if end else "before"
            raise InvalidError("invalid_option", f"No row's time is {side} `test_from`.")
        if spec.test_fraction:
            _check_divisible(end, "times")
            end = 1 + int(np.abs(rows[:-1] - self.n_train).argmin())
        self.n_train, self.dropped_bits = int(rows[end - 1]), counts.times.dropped_bits
        self.n_training_units, cuts = end, [0]
        if self._makes_folds:
            # The earliest stretch is only ever trained on, so there is one more than folds.
            self.forward, self.n_folds = True, self._fold_count(end - 1, "later training times") + 1
            for fold in range(1, self.n_folds):
                nearest = 1 + int(np.abs(rows[:end] - self.n_train * fold / self.n_folds).argmin())
                cuts.append(min(max(nearest, cuts[-1] + 1), end - (self.n_folds - fold)))
        bounds = np.append(keys, np.uint64(2**64 - 1))
        self.time_cuts = bounds[[*cuts[1:], end]]

    def _can_deal(self, copies: Copies) -> bool:
        asked = self.roles.fold_spec.folds if self.roles.fold_spec else None
        enough = 2 * asked if isinstance(asked, int) else 2 if copies.differ_in_target else 4
        has_splits = self._makes_folds or bool(self.roles.spec.test_fraction)
        return has_splits and int(np.count_nonzero(copies.bucket_rows)) >= enough

    def _deal_copies(self, copies: Copies) -> None:
        """As groups. Past the limit on folds, several distinct rows make one group."""
        used, sizes = np.flatnonzero(copies.bucket_rows), Counter[str]()
        labels = [str(at % MAX_FOLDS) for at in range(len(used))]
        for label, size in zip(labels, copies.bucket_rows[used].tolist(), strict=True):
            sizes[label] += size
        self.hashes_target = not copies.differ_in_target
        self.bucket_folds = np.zeros(len(copies.bucket_rows), np.int64)
        self.bucket_folds[used] = list(map(self._deal_groups(sizes).__getitem__, labels))

    def _deal_groups(self, sizes: Mapping[str, int]) -> dict[str, int]:
        labels = sorted(sizes)
        order = shuffled_places(0, len(labels), len(labels), self.roles.spec.seed)
        labels = [labels[at] for at in order.tolist()]
        rows, end = np.cumsum([sizes[label] for label in labels]), len(labels)
        if self.roles.spec.test_fraction:
            _check_divisible(end, "groups")
            end = 1 + int(np.abs(rows[:-1] - self.n_train).argmin())
        self.n_train = int(rows[end - 1])
        if self._makes_folds:
            self.n_folds = self._fold_count(end, "training groups")
        folds = dict.fromkeys(labels[end:], self.n_folds)
        # Largest first, each to the emptiest fold.
        loads = [(0, fold) for fold in range(self.n_folds)]
        for label in sorted(labels[:end], key=sizes.__getitem__, reverse=True):
            load, fold = loads[0]
            heapq.heapreplace(loads, (load + sizes[label], fold))
            folds[label] = fold
        return folds

    def _fold_count(self, available: int, units: str) -> int:
        spec = self.roles.fold_spec or FoldSpec()
        asked = spec.folds
        wanted = available if asked == "loo" else asked or min(spec.default_folds, available)
        return self._check_folds(wanted, available, units)

    def _check_folds(self, wanted: int, available: int, units: str) -> int:
        if not 2 <= wanted <= available:
            raise InvalidError(
                "too_few_rows",
                f"Cross-validation with {max(wanted, 2)} folds needs at least that many {units}, "
                f"and there are {available}. Ask for fewer `folds`, or give `alpha` to /fit.",
            )
        limit = MAX_LEAVE_ONE_OUT_ROWS if self.leave_one_out else MAX_FOLDS
        if wanted > limit:
            raise TooLargeError(
                "too_many_folds", f"That makes {wanted:,} folds; the limit is {limit:,}."
            )
        return wanted

    def _check_rows(self) -> None:
        if self.n_train < 2:
            raise InvalidError(
                "too_few_rows",
                "A fit needs at least 2 training rows with a target and a weight above zero, and "
                f"there are {max(self.n_train, 0)}.",
            )


def _check_divisible(count: int, units: str) -> None:
    if count < 2:
        raise InvalidError("too_few_rows", f"A hold-out needs at least 2 different {units}.")


def _look_up(folds: dict[str, int], labels: list[str], inverse: Ints) -> Ints:
    return np.array([folds.get(label, 0) for label in labels], dtype=np.int64)[inverse]
