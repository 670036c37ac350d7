"""One pass over rows: the loss and its derivatives at several points at once."""

from dataclasses import dataclass, replace

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.runtime.kernels import CODES, FLOAT, INDEX, INT, MATRIX, VECTOR, kernel
from service.solver.by_level import add_by_code
from service.solver.derivatives import fill_derivatives
from service.solver.families import Family
from service.solver.linalg import blas
from service.solver.moments import Moments
from service.solver.rows import Rows, is_prefix

# A tile of rows stays in the first levels of cache.
_TILE_CELLS, _TILE_ROWS = 1 << 15, 256
_NO_OFFSETS = np.zeros(0)


@dataclass(slots=True)
class WeightedRows:
    """A wide table's curvature, which is smaller as its rows than as their products."""

    x: Floats  # (rows, terms)
    weights: Floats

    def absorb(self, other: "WeightedRows") -> "WeightedRows":
        return WeightedRows(np.vstack([self.x, other.x]), np.append(self.weights, other.weights))


@dataclass(slots=True)
class LevelMoments:
    """The curvature of terms with a long category, in memory that grows with its levels."""

    # The places of its levels among the terms, and of the other terms.
    levels: Ints
    others: Ints
    of_others: Moments
    # (levels, others + 1): Σ w·(term − centre), and then Σ w.
    by_level: Floats

    @classmethod
    def of(cls, rows: Rows, levels: Ints, others: Ints, centre: Floats) -> "LevelMoments":
        # The last row takes the rows that have none of these levels.
        sums = np.zeros((len(levels) + 1, len(others) + 1))
        for tile in rows.tiles(max(_TILE_ROWS, 4 * _TILE_CELLS // (len(others) + 1))):
            values = np.column_stack([tile.dense(others, centre), np.ones(len(tile))])
            add_by_code(tile.places_among(levels), values * tile.weights[:, None], sums)
        return cls(levels, others, Moments.of(rows.on_terms(others)), sums[:-1])

    def absorb(self, other: "LevelMoments") -> "LevelMoments":
        self.of_others = self.of_others.absorb(other.of_others)
        self.by_level += other.by_level
        return self


@dataclass(slots=True)
class Sums:
    # (points, 3 + terms): Σ w·loss, Σ w·curvature, Σ w·score, then Σ w·score·z.
    by_point: Floats
    # The terms, weighted by the curvature at one of the points.
    hessian: Moments | WeightedRows | LevelMoments | None

    def merged(self, other: "Sums") -> "Sums":
        hessian = self.hessian and self.hessian.absorb(other.hessian)  # type: ignore[arg-type]
        return Sums(self.by_point + other.by_point, hessian)


@dataclass(slots=True)
class Probe:
    family: Family
    # Each is (terms,). With them the terms are standardized as z.
    centre: Floats
    inverse_scale: Floats
    # (points, 1 + terms): the intercept, and then the coefficients of z.
    points: Floats
    # The point at which to measure the Hessian, if any, and in which form.
    measured: int | None = None
    as_rows: bool = False
    by_level: tuple[Ints, Ints] | None = None

    def __call__(self, rows: Rows) -> Sums:
        sums, weights = _sums(
            self.family.power, rows.matrix, rows.index, rows.columns, rows.codes, rows.y,
            rows.weights, _NO_OFFSETS if rows.offsets is None else rows.offsets, self.centre,
            self.inverse_scale, self.points, -1 if self.measured is None else self.measured,
        )  # fmt: skip
        if self.measured is None:
            return Sums(sums, None)
        rows = replace(rows, weights=weights)
        if self.by_level:
            return Sums(sums, LevelMoments.of(rows, *self.by_level, self.centre))
        return Sums(sums, WeightedRows(rows.dense(), weights) if self.as_rows else Moments.of(rows))


@kernel(lean=True)
def _fill_tile(matrix: Floats, index: Ints, columns: Ints, centre: Floats, tile: Floats) -> None:
    direct = is_prefix(columns)
    for i in range(len(index)):
        row, out = matrix[index[i]], tile[i]
        if direct:
            for j in range(len(columns)):
                out[j] = row[j] - centre[j]
        else:
            for j in range(len(columns)):
                out[j] = row[np.uint64(columns[j])] - centre[j]


@kernel(reorder=True, lean=True)
def _weigh(weights: Floats, loss: Floats, score: Floats, curvature: Floats, sums: Floats) -> None:
    """Add to the first three sums, and multiply the scores by the weights."""
    of_loss = of_curvature = of_score = 0.0
    for i in range(len(weights)):
        score[i] *= weights[i]
        of_loss += weights[i] * loss[i]
        of_curvature += weights[i] * curvature[i]
        of_score += score[i]
    sums[0] += of_loss
    sums[1] += of_curvature
    sums[2] += of_score


@kernel(FLOAT, MATRIX, INDEX, INDEX, CODES, VECTOR, VECTOR, VECTOR, VECTOR, VECTOR, MATRIX, INT)
def _sums(
    power: float, matrix: Floats, index: Ints, columns: Ints, codes: Codes, y: Floats,
    weights: Floats, offsets: Floats, centre: Floats, inverse_scale: Floats, points: Floats,
    measured: int,
) -> tuple[Floats, Floats]:  # fmt: skip
    """`Sums.by_point`, and each row's weight times its curvature at the `measured` point."""
    n_points, n_dense, n_terms = len(points), len(columns), len(centre)
    slopes, constants = np.empty((n_points, n_terms)), points[:, 0].copy()
    for at in range(n_points):
        for j in range(n_terms):
            slopes[at, j] = points[at, 1 + j] * inverse_scale[j]
        for j in range(n_dense, n_terms):  # Levels are not centred row by row, so they stay sparse.
            constants[at] -= slopes[at, j] * centre[j]
    height = min(_TILE_ROWS, max(32, _TILE_CELLS // max(n_dense, 1) // 8 * 8))
    tile, eta = np.empty((height, n_dense)), np.empty((n_points, height))
    # Where most slopes are zero, as when every term is checked, the others are taken apart.
    used = np.flatnonzero((slopes[:, :n_dense] != 0).sum(axis=0))
    is_sparse = len(used) < n_dense / 4
    few, few_slopes = np.empty((height, len(used))), np.ascontiguousarray(slopes[:, used])
    loss, score, curvature = np.empty(height), np.empty_like(eta), np.empty(height)
    sums, at_measured = np.zeros((n_points, 3 + n_terms)), np.empty(len(index) * (measured >= 0))
    for start in range(0, len(index), height):
        stop = min(start + height, len(index))
        count, own_codes, own_weights = stop - start, codes[start:stop], weights[start:stop]
        _fill_tile(matrix, index[start:stop], columns, centre, tile)
        for at in range(n_points):
            for i in range(count):
                eta[at, i] = constants[at] + (offsets[start + i] if len(offsets) else 0.0)
            for k in range(codes.shape[1]):
                for i in range(count):
                    if own_codes[i, k] >= 0:
                        eta[at, i] += slopes[at, np.uint64(own_codes[i, k])]
        if is_sparse:
            _fill_tile(tile, np.arange(count), used, np.zeros(len(used)), few)
            blas.add_product(few_slopes, few, True, len(used), eta, 0, count)
        else:
            blas.add_product(slopes, tile, True, n_dense, eta, 0, count)
        own_y = y[start:stop]
        for at in range(n_points):
            fill_derivatives(power, own_y, eta[at], loss, score[at], curvature)
            _weigh(own_weights, loss, score[at], curvature, sums[at])
            if at == measured:
                for i in range(count):
                    at_measured[start + i] = own_weights[i] * curvature[i]
            for i in range(count * (codes.shape[1] > 0)):
                for k in range(codes.shape[1]):
                    if own_codes[i, k] >= 0:
                        sums[at, np.uint64(3 + own_codes[i, k])] += score[at, i]
        blas.add_product(score, tile, False, count, sums, 3, n_dense)
    for at in range(n_points):
        for j in range(n_dense, n_terms):
            sums[at, 3 + j] -= sums[at, 2] * centre[j]
        for j in range(n_terms):
            sums[at, 3 + j] *= inverse_scale[j]
    return sums, at_measured
