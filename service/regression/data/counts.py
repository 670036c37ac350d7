"""The first pass: how many rows there are in all, at each time, in each group and fold."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.regression.data.copies import Repeats, row_hashes
from service.regression.data.role_columns import RoleColumns, check_group_count
from service.runtime.work import claim_memory
from service.table import Table

# Past this many distinct times, neighbours share a bucket, and cuts fall between buckets.
_TIME_BUCKETS = 1 << 18


@dataclass
class TimeCounts:
    """How many rows fall at each time, in bounded memory and whatever the batches were."""

    keys: np.ndarray
    counts: Ints
    dropped_bits: int = 0

    @classmethod
    def of(cls, times: Floats) -> "TimeCounts":
        return cls(sortable(times), np.ones(len(times), dtype=np.int64))._compacted()

    def merged(self, other: "TimeCounts") -> "TimeCounts":
        bits = max(self.dropped_bits, other.dropped_bits)
        keys = [each.keys >> np.uint64(bits - each.dropped_bits) for each in (self, other)]
        counts = np.concatenate([self.counts, other.counts])
        return TimeCounts(np.concatenate(keys), counts, bits)._compacted()

    def _compacted(self) -> "TimeCounts":
        order = np.argsort(self.keys, kind="stable")
        keys, counts, bits = self.keys[order], self.counts[order], self.dropped_bits
        # Neighbours stay apart for as long as their highest differing bit is kept.
        differences = keys[1:] ^ keys[:-1]
        if np.count_nonzero(differences) >= _TIME_BUCKETS:
            extra = int(np.partition(differences, -_TIME_BUCKETS)[-_TIME_BUCKETS]).bit_length()
            keys, bits = keys >> np.uint64(extra), bits + extra
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]
        return TimeCounts(keys[starts], np.add.reduceat(counts, starts), bits)


def sortable(times: Floats) -> np.ndarray:
    """Unsigned integers in the same order as the floats."""
    bits = times.view(np.uint64)
    return np.where(times < 0, ~bits, bits | np.uint64(1 << 63))


@dataclass
class RowCounts:
    # The number of kept rows in each batch, by the batch's first row.
    kept: dict[int, int]
    no_target: int
    # Rows can be copies only if their targets repeat.
    targets: Repeats
    times: TimeCounts | None = None
    after_cutoff: int = 0
    groups: Counter[str] | None = None
    folds: Counter[str] | None = None

    @classmethod
    def of(cls, roles: RoleColumns, n_rows: int, table: Table) -> "RowCounts":
        spec, fold_spec = roles.spec, roles.fold_spec
        y, _, kept = roles.targets_and_weights(table)
        targets = Repeats.of(row_hashes(None, y, kept), n_rows)
        counts = cls(
            {table.first_row: int(np.count_nonzero(kept))}, int(np.count_nonzero(y != y)), targets
        )
        if spec.time_column is not None:
            claim_memory(40 * table.n_rows)
            times = roles.times(table, kept)
            earlier = times if spec.test_from is None else times[times < roles.cutoff()]
            counts.times, counts.after_cutoff = TimeCounts.of(earlier), len(times) - len(earlier)
        if spec.group_column is not None:
            counts.groups = _count(*roles.groups(table, kept))
        if fold_spec and (fold_spec.fold_ids is not None or fold_spec.fold_column is not None):
            counts.folds = _count(*roles.folds(table, kept))
        return counts

    def merged(self, other: "RowCounts") -> "RowCounts":
        self.kept |= other.kept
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
