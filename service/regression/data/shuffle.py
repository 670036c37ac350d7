"""A seeded shuffle that gives any one row's place without knowing the others'."""

import numpy as np

from service.arrays import Ints
from service.runtime.kernels import INT, kernel


@kernel()
def scramble(value: np.uint64) -> np.uint64:
    """The SplitMix64 finalizer."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel(INT, INT, INT, INT)
def shuffled_places(start: int, count: int, total: int, seed: int) -> Ints:
    """Where `count` rows from `start` land in a permutation of `total` rows.

    A Feistel network permutes the folds of a grid just larger than `total`; a row that lands past
    the end goes through again.
    """
    bits = 2
    while 1 << (2 * bits) < total:
        bits += 1
    height, low_mask = np.uint64(max(4, -(-total >> bits))), np.uint64((1 << bits) - 1)
    key, half = scramble(np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15)), np.uint64(32)
    # Small grids need more rounds to reach every permutation.
    rounds = 2 if total > 4096 else 4
    places = np.empty(count, np.int64)
    for i in range(count):
        place = np.uint64(start + i)
        while True:
            high, low = place >> np.uint64(bits), place & low_mask
            for turn in range(rounds):
                salt = key + (np.uint64(turn) << np.uint64(40))
                high += ((scramble(salt + low) >> half) * height) >> half
                high = high - height if high >= height else high
                low = (low + scramble(~salt + high)) & low_mask
            place = (high << np.uint64(bits)) | low
            if place < np.uint64(total):
                break
        places[i] = place
    return places
