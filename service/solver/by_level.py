"""The quadratic of terms among which is one long category, in memory that grows with its levels.

No row has two of those levels, so their block of G is diagonal, less u·uᵀ for centring.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import INDEX, MATRIX, OUT_MATRIX, kernel
from service.solver.moments import Moments
from service.solver.quadratic import GramQuadratic, Quadratic, Scaling, block_of, scales
from service.solver.rows import Rows

_TILE_CELLS = 1 << 17


@dataclass
class LevelQuadratic(Quadratic):
    # The terms that are not `exclusive`, and their rows of G.
    others: Ints
    of_others: Floats  # (others, terms)
    # Each is (terms,), and 0 for the others.
    diagonal: Floats
    u: Floats

    @classmethod
    def of(
        cls, rows: Rows, category: int, levels: range, intercept: bool, floors: Floats
    ) -> "LevelQuadratic":
        """`levels` are the terms of that `category` of the rows."""
        span = slice(levels.start, levels.stop)
        others = np.delete(np.arange(rows.n_terms), span)
        narrow, codes = rows.on_terms(others), rows.codes[:, category].astype(np.int64) - span.start
        rest = GramQuadratic.of(Moments.of(narrow), intercept, np.delete(floors, span))
        weights = np.asarray(np.bincount(codes, rows.weights, len(levels)), np.float64)
        shares = weights / weights.sum()
        scale, inverse_scale = scales(shares, shares * (1 - shares), intercept, floors[span])
        by_level = _means_by_level(narrow, codes, rest.scaling, len(levels)).T * inverse_scale

        def spliced(of_others: Floats, of_levels: Floats | float) -> Floats:
            parts = np.split(of_others, [span.start], axis=-1)
            middle = np.broadcast_to(of_levels, (*of_others.shape[:-1], len(levels)))
            return np.ascontiguousarray(np.concatenate([parts[0], middle, parts[1]], axis=-1))

        own, zeros = rest.scaling, np.zeros(len(others))
        scaling = Scaling(
            own.weight, spliced(own.origin, 0.0), spliced(own.shift, shares),
            spliced(own.scale, scale), spliced(own.inverse_scale, inverse_scale), intercept,
        )  # fmt: skip
        return cls(
            scaling, spliced(rest.xty, by_level[-1]), others, spliced(rest.gram, by_level[:-1]),
            spliced(zeros, shares * inverse_scale**2),
            spliced(zeros, shares * inverse_scale * intercept), exclusive=levels,
        )  # fmt: skip

    def gram_of(self, terms: Ints, others: Ints) -> Floats:
        block = np.outer(-self.u[terms], self.u[others])
        shared, down, across = np.intersect1d(terms, others, True, return_indices=True)
        block[down, across] += self.diagonal[shared]
        for side, first, second in ((block, terms, others), (block.T, others, terms)):
            _, own, places = np.intersect1d(first, self.others, True, return_indices=True)
            side[own] = block_of(self.of_others, places, second)
        return block

    def gradients(self, terms: Ints, coefficients: Floats) -> Floats:
        b = np.zeros((len(coefficients), self.n_terms))
        b[:, terms] = coefficients
        fitted = b * self.diagonal - np.outer(b @ self.u, self.u)
        fitted += b[:, self.others] @ self.of_others
        fitted[:, self.others] = b @ self.of_others.T
        return np.subtract(self.xty, fitted, out=fitted)


def _means_by_level(rows: Rows, codes: Ints, scaling: Scaling, n_levels: int) -> Floats:
    """Each level's part in the weighted mean of each standardized term, and of the centred y."""
    terms, sums = np.arange(rows.n_terms), np.zeros((n_levels, rows.n_terms + 1))
    height = max(64, _TILE_CELLS // (len(terms) + 1))
    for at, tile in enumerate(rows.tiles(height)):
        z = np.column_stack([scaling.standardize(tile, terms), scaling.response(tile)])
        z *= np.sqrt(tile.weights / scaling.weight)[:, None]
        add_by_code(codes[at * height :], z, sums)
    return sums


@kernel(INDEX, MATRIX, OUT_MATRIX, lean=True)
def add_by_code(codes: Ints, z: Floats, sums: Floats) -> None:
    for i in range(len(z)):
        for j in range(z.shape[1]):
            sums[codes[i], j] += z[i, j]
