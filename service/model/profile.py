"""Sorting each column's cells into a few bins, in training and in new rows alike."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.columns.levels import ABSENT, MISSING, UNSEEN
from service.columns.values import Columns, Values
from service.model.model import Model, Profile
from service.runtime.kernels import MATRIX, kernel

# A wide table gets fewer edges for each column, so that its profile stays small.
_MOST_EDGES, _LEAST_EDGES, _EDGES_IN_ALL = 15, 3, 15_000
_LEVEL_BINS = 50


def profile_of(columns: Columns, sample: Values) -> Profile:
    """`sample` is a result of `Values.take`."""
    n_edges = _EDGES_IN_ALL // max(len(sample.columns), 1)
    edges = _edges(np.sort(sample.matrix.T), min(max(n_edges, _LEAST_EDGES), _MOST_EDGES))
    categories = []
    for name, codes in zip(columns.categories, sample.codes.T, strict=True):
        by_level, n_gaps, _ = count_levels(columns.reading(name).levels, codes)
        categories.append(_category(by_level, n_gaps))
    return Profile(edges.ravel(), count_numbers(sample.matrix, edges).ravel(), categories)


def estimated_profile(model: Model) -> Profile:
    """For a model that has none: its ranges, and the shares of its gaps and levels."""
    encoder, n_rows = model.encoder, model.train.n
    margin = _margins(np.stack([model.low, model.high], 1), model.high - model.low)
    edges = np.stack([model.low - margin[:, 0], model.high + margin[:, 1]], 1)
    numbers = np.zeros((len(edges), 4), np.int64)
    numbers[encoder.gaps, 3] = np.round(n_rows * model.mean[encoder.gap_terms])
    # The rows at the two ends count as outside, since a new row is as likely to be.
    numbers[:, 0] = numbers[:, 2] = numbers[:, 3] < n_rows - 1
    numbers[:, 1] = n_rows - numbers.sum(axis=1)
    categories = []
    for at, name in enumerate(model.columns.categories):
        levels = model.columns.reading(name).levels
        shares = model.mean[encoder.level_spans[at]] if encoder.level_counts else 0.0
        counts = np.round(np.broadcast_to(n_rows * shares, len(levels))).astype(np.int64)
        is_gap = np.array(levels) == MISSING
        categories.append(_category(np.where(is_gap, 0, counts), int(counts[is_gap].sum())))
    # A model with no terms has not kept the shares of its gaps.
    return Profile(edges.ravel(), numbers.ravel() * (encoder.n_terms > 0), categories)


def count_levels(levels: Sequence[str], codes: Codes) -> tuple[Ints, int, int]:
    """The rows at each level, those with a gap, and those with an unseen level."""
    is_gap = codes == (levels.index(MISSING) if MISSING in levels else ABSENT)
    by_level = np.bincount(codes[(codes >= 0) & ~is_gap], minlength=len(levels))
    return by_level, int(is_gap.sum()), int((codes == UNSEEN).sum())


def level_bins(by_level: Ints) -> Ints:
    """Levels are dealt out in turn. Binning by frequency would overstate the frequent ones."""
    n_bins = min(len(by_level), _LEVEL_BINS)
    dealt = np.pad(by_level, (0, ceil(len(by_level) / n_bins) * n_bins - len(by_level)))
    return np.asarray(dealt.reshape(-1, n_bins).sum(axis=0))


def _category(by_level: Ints, n_gaps: int) -> Ints:
    return np.append(level_bins(by_level), [n_gaps, np.count_nonzero(by_level == 1)])


def _edges(ordered: Floats, count: int) -> Floats:
    """`ordered` is (columns, rows), ascending, with gaps last."""
    last = np.maximum((ordered == ordered).sum(axis=1, keepdims=True) - 1, 0)
    ranks = last * (np.arange(count) + 1) // (count + 1)
    below, above, low, high = (
        np.nan_to_num(np.take_along_axis(ordered, at, 1))
        for at in (ranks, np.minimum(ranks + 1, last), 0 * last, last)
    )
    edges = (below + above) / 2
    # A value that fills several quantiles gets an edge on each side, and so a bin of its own.
    is_repeated = np.diff(edges, axis=1, append=np.inf) == 0
    return np.asarray(edges + np.where(is_repeated, -1, 1) * _margins(edges, (high - low)[:, 0]))


def _margins(edges: Floats, spans: Floats) -> Floats:
    """Wide enough that rounding to single precision moves no common value across an edge."""
    widest = np.where(spans > 0, 1e-3 * spans, np.inf)[:, None]
    return np.asarray(np.minimum(1e-6 * np.abs(edges), widest) + 1e-200)


@kernel(MATRIX, MATRIX)
def count_numbers(matrix: Floats, edges: Floats) -> Ints:
    """Of shape (columns, edges + 2). A cell's bin is the number of edges below it."""
    counts = np.zeros((len(edges), edges.shape[1] + 2), np.int64)
    for i in range(len(matrix)):
        for j in range(len(edges)):
            x, place = matrix[i, j], 0
            for k in range(edges.shape[1]):
                place += edges[j, k] < x
            counts[j, place if x == x else edges.shape[1] + 1] += 1
    return counts
