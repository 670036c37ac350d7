"""The first pass: how many rows there are in all, at each time, in each group and fold."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from service.arrays import Ints
from service.regression.data.copies import Repeats, row_hashes
from service.regression.data.histogram import Histogram, sortable
from service.regression.data.role_columns import RoleColumns, check_group_count
from service.runtime.work import claim_memory
from service.table import Table


@dataclass
class RowCounts:
    # The number of kept rows in each batch, by the batch's first row.
    kept: dict[int, int]
    no_target: int
    # Rows can be copies only if their targets repeat.
    targets: Repeats
    # The least and the greatest target.
    low: float
    high: float
    # The same for the positive rows of a binomial target.
    positives: dict[int, int] = field(default_factory=dict)
    times: Histogram | None = None
    after_cutoff: int = 0
    groups: Counter[str] | None = None
    folds: Counter[str] | None = None

    @classmethod
    def of(cls, roles: RoleColumns, n_rows: int, table: Table) -> "RowCounts":
        spec, fold_spec = roles.spec, roles.fold_spec
        y, _, kept = roles.targets_and_weights(table)
        targets = Repeats.of(row_hashes(None, y, kept), n_rows)
        counts = cls(
            {table.first_row: int(np.count_nonzero(kept))},
            int(np.count_nonzero(y != y)),
            targets,
            y.min(initial=np.inf, where=kept),
            y.max(initial=-np.inf, where=kept),
        )
        if roles.labels is not None:
            counts.positives[table.first_row] = int(np.count_nonzero(y[kept]))
        if spec.time_column is not None:
            claim_memory(40 * table.n_rows)
            times = roles.times(table, kept)
            earlier = times if spec.test_from is None else times[times < roles.cutoff()]
            counts.times = Histogram.of(sortable(earlier), np.ones(len(earlier), dtype=np.int64))
            counts.after_cutoff = len(times) - len(earlier)
        if spec.group_column is not None:
            counts.groups = _count(*roles.groups(table, kept))
        if fold_spec and (fold_spec.fold_ids is not None or fold_spec.fold_column is not None):
            counts.folds = _count(*roles.folds(table, kept))
        return counts

    def merged(self, other: "RowCounts") -> "RowCounts":
        self.kept |= other.kept
        self.positives |= other.positives
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.no_target += other.no_target
        self.targets = self.targets.merged(other.targets)
        self.after_cutoff += other.after_cutoff
        if self.times and other.times:
            self.times = self.times.merged(other.times)
        for mine, theirs in ((self.groups, other.groups), (self.folds, other.folds)):
            if mine is not None:
                mine.update(theirs)
                check_group_count(len(mine))
        return self


def _count(labels: list[str], inverse: Ints) -> Counter[str]:
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(inverse).tolist(), strict=False):
        if count:
            counts[label] += count
    return counts
