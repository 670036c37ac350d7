"""Sums by key, in bounded memory and whatever the batches were."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Keys

# Past this many distinct keys, neighbours share a bucket.
_BUCKETS = 1 << 18


@dataclass
class Histogram:
    keys: Keys  # ascending
    sums: np.ndarray  # (keys,) or (keys, anything)
    dropped_bits: int = 0
    buckets: int = _BUCKETS

    @classmethod
    def of(cls, keys: Keys, values: np.ndarray, buckets: int = _BUCKETS) -> "Histogram":
        return cls(keys, values, 0, buckets)._compacted()

    def merged(self, *others: "Histogram") -> "Histogram":
        every = (self, *others)
        bits = max(each.dropped_bits for each in every)
        keys = [each.keys >> np.uint64(bits - each.dropped_bits) for each in every]
        sums = np.concatenate([each.sums for each in every])
        return Histogram(np.concatenate(keys), sums, bits, self.buckets)._compacted()

    def _compacted(self) -> "Histogram":
        order = np.argsort(self.keys, kind="stable")
        keys, sums, bits = self.keys[order], self.sums[order], self.dropped_bits
        # Neighbours stay apart for as long as their highest differing bit is kept.
        differences = keys[1:] ^ keys[:-1]
        if np.count_nonzero(differences) >= self.buckets:
            extra = int(np.partition(differences, -self.buckets)[-self.buckets]).bit_length()
            keys, bits = keys >> np.uint64(extra), bits + extra
        starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))[: len(keys)]
        return Histogram(keys[starts], np.add.reduceat(sums, starts), bits, self.buckets)


def sortable(values: Floats) -> Keys:
    """Unsigned integers in the same order as the floats."""
    bits = values.view(np.uint64)
    return np.where(values < 0, ~bits, bits | np.uint64(1 << 63))
