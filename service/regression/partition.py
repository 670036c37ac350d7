"""Every row's cell: one of the training cells that folds are made of, the hold-out, or dropped."""

import heapq
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from service.compiled import Ints, Mask
from service.errors import InvalidError, TooLargeError
from service.features.levels import in_order
from service.limits import MAX_FOLDS, MAX_LEAVE_ONE_OUT_ROWS
from service.regression.census import Census, RowFacts, sortable
from service.regression.recipe import DEFAULT_FOLDS
from service.regression.shuffle import shuffled_places
from service.table import Table


class Span(NamedTuple):
    """The cells from `start` up to `stop`, less the one at `skip`."""

    start: int
    stop: int
    skip: int | None = None

    def cells(self) -> Ints:
        cells = np.arange(self.start, self.stop)
        return cells if self.skip is None else cells[cells != self.skip]


@dataclass
class Partition:
    """Rows are placed from their own values and number, so batching cannot change the answer."""

    facts: RowFacts
    n_kept: int
    # How many kept rows come before each batch, by the batch's first row.
    offsets: dict[int, int]
    n_train: int
    n_cells: int = 1
    forward: bool = False
    leave_one_out: bool = False
    # Times are cut at these keys, once their low bits are dropped. The last starts the hold-out.
    time_cuts: np.ndarray | None = None
    dropped_bits: int = 0
    group_cells: dict[str, int] | None = None
    fold_cells: dict[str, int] | None = None

    @classmethod
    def plan(cls, facts: RowFacts, census: Census) -> "Partition":
        counts = [census.kept[first] for first in sorted(census.kept)]
        n_kept, fraction = sum(counts), facts.recipe.test_fraction
        offsets = dict(zip(sorted(census.kept), accumulate([0, *counts]), strict=False))
        n_test = max(1, round(fraction * n_kept)) if fraction else 0
        plan = cls(facts, n_kept, offsets, n_kept - n_test)
        plan._check_rows()
        if census.folds is not None:
            plan.fold_cells = {label: at for at, label in enumerate(in_order(census.folds))}
            plan.n_cells = plan._check_folds(len(plan.fold_cells), len(plan.fold_cells), "folds")
        if census.timeline is not None:
            plan._cut_times(census)
        elif census.groups is not None:
            plan._deal_groups(census.groups)
        elif facts.folding and plan.fold_cells is None:
            plan.leave_one_out = facts.folding.folds == "loo"
            plan.n_cells = plan._fold_count(plan.n_train, "training rows")
        plan._check_rows()
        return plan

    @property
    def training(self) -> Span:
        return Span(0, self.n_cells)

    @property
    def holdout(self) -> Span:
        return Span(self.n_cells, self.n_cells + 1)

    def split(self, cell: int) -> tuple[Span, Span]:
        """The cells to train on and to test on when this one is held out."""
        train = Span(0, cell) if self.forward else Span(0, self.n_cells, cell)
        return train, Span(cell, cell + 1)

    def place(self, table: Table, kept: Mask) -> tuple[Ints, Ints]:
        """Each kept row's cell, and its place in the seeded shuffle of all kept rows."""
        facts, count = self.facts, int(np.count_nonzero(kept))
        places = shuffled_places(
            self.offsets[table.first_row], count, self.n_kept, facts.recipe.seed
        )
        if self.time_cuts is not None:
            times = facts.times(table, kept)
            keys = sortable(times) >> np.uint64(self.dropped_bits)
            cells = np.searchsorted(self.time_cuts, keys, "right")
            cells[cells == len(self.time_cuts)] = self.n_cells
            if facts.recipe.test_from is not None:
                cells[times >= facts.cutoff()] = self.n_cells
        elif self.group_cells is not None:
            cells = _look_up(self.group_cells, *facts.groups(table, kept))
        else:
            cells = np.minimum(places * self.n_cells // self.n_train, self.n_cells)
        if self.fold_cells is not None:
            given = _look_up(self.fold_cells, *facts.folds(table, kept))
            cells = np.where(cells == self.n_cells, cells, given)
        return cells, places

    @property
    def _makes_folds(self) -> bool:
        return self.facts.folding is not None and self.fold_cells is None

    def _cut_times(self, census: Census) -> None:
        assert census.timeline is not None
        keys, rows = census.timeline.keys, np.cumsum(census.timeline.counts)
        recipe, end = self.facts.recipe, len(keys)
        if recipe.test_from is not None and not (census.after_cutoff and end):
            side = "at or after" if end else "before"
            raise InvalidError("invalid_option", f"No row's time is {side} `test_from`.")
        if recipe.test_fraction:
            _check_divisible(end, "times")
            end = 1 + int(np.abs(rows[:-1] - self.n_train).argmin())
        self.n_train, self.dropped_bits = int(rows[end - 1]), census.timeline.dropped_bits
        cuts = [0]
        if self._makes_folds:
            # The earliest stretch is only ever trained on, so there is one more than folds.
            self.forward, self.n_cells = True, self._fold_count(end - 1, "later training times") + 1
            for cell in range(1, self.n_cells):
                nearest = 1 + int(np.abs(rows[:end] - self.n_train * cell / self.n_cells).argmin())
                cuts.append(min(max(nearest, cuts[-1] + 1), end - (self.n_cells - cell)))
        bounds = np.append(keys, np.uint64(2**64 - 1))
        self.time_cuts = bounds[[*cuts[1:], end]]

    def _deal_groups(self, sizes: Counter[str]) -> None:
        labels = sorted(sizes)
        order = shuffled_places(0, len(labels), len(labels), self.facts.recipe.seed)
        labels = [labels[at] for at in order.tolist()]
        rows, end = np.cumsum([sizes[label] for label in labels]), len(labels)
        if self.facts.recipe.test_fraction:
            _check_divisible(end, "groups")
            end = 1 + int(np.abs(rows[:-1] - self.n_train).argmin())
        self.n_train = int(rows[end - 1])
        if self._makes_folds:
            self.n_cells = self._fold_count(end, "training groups")
        self.group_cells = dict.fromkeys(labels[end:], self.n_cells)
        # Largest first, each to the emptiest fold.
        loads = [(0, cell) for cell in range(self.n_cells)]
        for label in sorted(labels[:end], key=sizes.__getitem__, reverse=True):
            load, cell = loads[0]
            heapq.heapreplace(loads, (load + sizes[label], cell))
            self.group_cells[label] = cell

    def _fold_count(self, available: int, units: str) -> int:
        asked = self.facts.folding.folds if self.facts.folding else None
        wanted = available if asked == "loo" else asked or min(DEFAULT_FOLDS, available)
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


def _look_up(cells: dict[str, int], labels: list[str], inverse: Ints) -> Ints:
    return np.array([cells.get(label, 0) for label in labels], dtype=np.int64)[inverse]
