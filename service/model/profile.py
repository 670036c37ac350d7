"""Sorting each column's cells into a few bins, in training and in new rows alike."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.columns.levels import ABSENT, MISSING, UNSEEN
from service.columns.values import Columns, Values
from service.model.model import Model, Profile
from service.runtime.kernels import INDEX, INT, MATRIX, kernel, shared

# A wide table gets fewer edges for each column, so that its profile stays small.
_MOST_EDGES, _LEAST_EDGES, _EDGES_IN_ALL = 15, 3, 15_000
_LEVEL_BINS = 50
# Edges need not be exact quantiles, so a few rows place them. Counting takes more.
_ROWS_AN_EDGE, _COUNTED_CELLS, _LEAST_ROWS = 12, 1 << 17, 100
_TILE_ROWS, _TILE_COLUMNS = 128, 32


def profile_of(columns: Columns, values: Values, rows: Ints) -> Profile:
    """Of an even choice of these rows."""
    n_columns = max(len(values.columns), 1)
    n_edges = min(max(_EDGES_IN_ALL // n_columns, _LEAST_EDGES), _MOST_EDGES)
    counted = _evenly(rows, max(_LEAST_ROWS, _COUNTED_CELLS // n_columns))
    by_column = _by_column(values.matrix, _evenly(counted, _ROWS_AN_EDGE * n_edges), values.columns)
    by_column.sort()
    edges, categories = _edges(by_column, n_edges), []
    for name, codes in zip(columns.categories, values.codes[counted].T, strict=True):
        by_level, n_gaps, _ = count_levels(columns.reading(name).levels, codes)
        categories.append(_category(by_level, n_gaps))
    numbers = count_numbers(values.matrix, counted, values.columns, edges)
    return Profile(edges.ravel(), numbers.ravel(), categories)


def estimated_profile(model: Model) -> Profile:
    """For a model that has none: its ranges, and the shares of its gaps and levels."""
    encoder, n_rows = model.encoder, model.train.n
    ranges = zip(model.low.tolist(), model.high.tolist(), strict=True)
    edges = np.array(
        [(low - _margin(low, high - low), high + _margin(high, high - low)) for low, high in ranges]
    ).reshape(-1, 2)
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


def _evenly(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


@kernel(MATRIX, INDEX, INDEX)
def _by_column(matrix: Floats, rows: Ints, columns: Ints) -> Floats:
    found = np.empty((len(columns), len(rows)))
    for j in range(len(columns)):
        column = np.uint64(columns[j])
        for i in range(len(rows)):
            found[j, i] = matrix[np.uint64(rows[i]), column]
    return found


@shared
def _margin(edge: float, span: float) -> float:
    """Wide enough that rounding to single precision moves no common value across an edge."""
    return min(1e-6 * abs(edge), 1e-3 * span if span > 0 else np.inf) + 1e-200


@kernel(MATRIX, INT)
def _edges(ordered: Floats, count: int) -> Floats:
    """`ordered` is (columns, rows), ascending, with gaps last."""
    edges = np.zeros((len(ordered), count))
    for j in range(len(ordered)):
        cells, own, last = ordered[j], edges[j], ordered.shape[1] - 1
        while last >= 0 and np.isnan(cells[last]):
            last -= 1
        for k in range(count if last >= 0 else 0):
            rank = last * (k + 1) // (count + 1)
            own[k] = (cells[rank] + cells[min(rank + 1, last)]) / 2
        span = cells[last] - cells[0] if last >= 0 else 0.0
        # A value that fills several quantiles gets an edge on each side, and so a bin of its own.
        for k in range(count):
            is_repeated = k + 1 < count and own[k + 1] == own[k]
            own[k] += (-1 if is_repeated else 1) * _margin(own[k], span)
    return edges


@kernel(lean=True)
def _count_tile(by_column: Floats, edges: Floats, counts: Ints) -> None:
    for j in range(len(by_column)):
        cells, above = by_column[j], 0
        for i in range(len(cells)):
            above += cells[i] == cells[i]
        counts[j, -1] += len(cells) - above
        for k in range(edges.shape[1]):
            edge, beyond = edges[j, k], 0
            for i in range(len(cells)):
                beyond += edge < cells[i]
            counts[j, k] += above - beyond
            above = beyond
        counts[j, -2] += above


@kernel(MATRIX, INDEX, INDEX, MATRIX)
def count_numbers(matrix: Floats, rows: Ints, columns: Ints, edges: Floats) -> Ints:
    """Of shape (columns, edges + 2). A cell's bin is the number of edges below it."""
    n_columns, n_edges = edges.shape
    counts = np.zeros((n_columns, n_edges + 2), np.int64)
    for start in range(0, len(rows), _TILE_ROWS):
        tile = rows[start : start + _TILE_ROWS]
        for first in range(0, n_columns, _TILE_COLUMNS):
            by_column = _by_column(matrix, tile, columns[first : first + _TILE_COLUMNS])
            _count_tile(by_column, edges[first:], counts[first:])
    return counts
