"""Rows that are copies of each other, more often than chance explains.

A copy in the training rows makes its twin in a held-out fold look easy, so copies share a fold.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Codes, Floats, Ints, Keys, Mask
from service.columns.values import Values
from service.regression.data.shuffle import scramble
from service.runtime.kernels import CODES, INDEX, MATRIX, VECTOR, kernel

# Copies are counted among about this many rows, chosen by their hash so that twins come together.
_SAMPLED_ROWS = 5_000
# Rows are dealt to folds in this many buckets of hashes.
N_BUCKETS = 1 << 14
_BY_CHANCE = 0.04
# Fewer copies matter only if they flatter the held-out error by about this share.
_MANY, _FLATTERY = 0.2, 0.005
_JUDGED_COLUMNS = 200


@dataclass
class Repeats:
    """How often each hash occurs, for every `stride`th one."""

    keys: Keys
    counts: Ints
    stride: int

    @classmethod
    def of(cls, hashes: Keys, n_rows: int) -> "Repeats":
        stride = 1 << (n_rows // _SAMPLED_ROWS).bit_length() >> 1 or 1
        keys = np.sort(hashes if stride == 1 else hashes[hashes & (stride - 1) << 32 == 0])
        return cls(keys, np.ones(len(keys), np.int64), stride)._compacted()

    def merged(self, other: "Repeats") -> "Repeats":
        keys, counts = np.append(self.keys, other.keys), np.append(self.counts, other.counts)
        order = np.argsort(keys)
        return Repeats(keys[order], counts[order], self.stride)._compacted()

    def may_matter(self, n_rows: int, n_columns: int) -> bool:
        if self.stride > 1 and len(self.keys) < 100:
            return True  # So few distinct ones that the sample may have missed them.
        return _matter(1 - len(self.keys) / max(1, int(self.counts.sum())), n_rows, n_columns)

    @property
    def are_pairs(self) -> bool:
        return bool(self.counts.max(initial=0) == 2 and self.counts.mean() > 1.3)

    def _compacted(self) -> "Repeats":
        if (differs := self.keys[1:] != self.keys[:-1]).all():
            return self
        starts = np.flatnonzero(np.append(True, differs))
        return Repeats(self.keys[starts], np.add.reduceat(self.counts, starts), self.stride)


@dataclass
class Copies:
    repeats: Repeats
    bucket_rows: Ints
    # Whether they are copies but for their targets.
    differ_in_target: bool = False

    @classmethod
    def of(cls, hashes: Keys, n_rows: int) -> "Copies":
        return cls(Repeats.of(hashes, n_rows), np.bincount(buckets_of(hashes), minlength=N_BUCKETS))

    def merged(self, other: "Copies") -> "Copies":
        return Copies(self.repeats.merged(other.repeats), self.bucket_rows + other.bucket_rows)

    def share(self, values: Values, y: Floats, kept: Mask) -> float:
        """Of all rows, those that repeat an earlier one which chance would not draw again.

        It is judged on these rows. A row's chance is the product of how common its cells are.
        """
        hashes, first = np.unique(row_hashes(values, y, kept), return_index=True)
        _, own, counted = np.intersect1d(hashes, self.repeats.keys, True, return_indices=True)
        rows, counts = np.flatnonzero(kept)[first[own]], self.repeats.counts[counted]
        if not len(rows):
            return 0.0
        numbers = values.matrix[rows[:, None], values.columns[:_JUDGED_COLUMNS]]
        draws = np.full(len(rows), float(self.repeats.stride * len(self.repeats.keys)))
        for column in (y[rows], *numbers.T, *values.codes[rows].T[:_JUDGED_COLUMNS]):
            _, inverse, equal = np.unique(column, return_inverse=True, return_counts=True)
            draws *= equal[inverse] / len(rows)
        n_copies = int((counts - 1) @ (draws < _BY_CHANCE))
        share = n_copies / int(counts.sum())
        shape = int(self.bucket_rows.sum()), len(values.columns) + values.codes.shape[1]
        return share if n_copies > 2 and _matter(share, *shape) else 0.0


def _matter(share: float, n_rows: int, n_columns: int) -> bool:
    return share >= _MANY or share * n_columns >= _FLATTERY * (1 - share) * n_rows


def buckets_of(hashes: Keys) -> Ints:
    return (hashes & N_BUCKETS - 1).astype(np.int64)


def row_hashes(values: Values | None, y: Floats, kept: Mask) -> Keys:
    """Of each kept row's target and, if they are given, its features."""
    if values is None:
        return _hashes(y[:0, None], np.zeros(0, np.int64), np.zeros((0, 0), np.int32), y)[kept]
    return _hashes(values.matrix, values.columns, values.codes, y)[kept]


@kernel(lean=True)
def _mixed(key: np.uint64, value: float) -> np.uint64:
    """Every NaN is one value, and so are 0 and −0."""
    bits = np.float64(value + 0.0 if value == value else np.inf).view(np.uint64)
    return (key ^ (key >> np.uint64(29)) ^ bits ^ (bits >> np.uint64(32))) * np.uint64(
        0xBF58476D1CE4E5B9
    )


@kernel(MATRIX, INDEX, CODES, VECTOR)
def _hashes(matrix: Floats, columns: Ints, codes: Codes, y: Floats) -> Keys:
    keys = np.empty(len(y), np.uint64)
    for i in range(len(y)):
        key = _mixed(np.uint64(1), y[i])
        for column in columns:
            key = _mixed(key, matrix[i, np.uint64(column)])
        for j in range(codes.shape[1]):
            key = _mixed(key, float(codes[i, j]))
        keys[i] = scramble(key)
    return keys
