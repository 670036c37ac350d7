"""The terms of an additive fit.

Each is one function, or the product of two, and belongs to a table.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.features.additive import NO_AXIS
from service.regression.estimation.additive.basis import Basis
from service.regression.estimation.additive.functions import N_COMPONENTS, ROUGH, SMOOTH, STRAIGHT
from service.runtime.kernels import INDEX, INDEXES, OUT_VECTOR, VECTOR, kernel
from service.solver.smoothing import Prior

# A term is worth fitting if its prior variance is this share of its noise.
_WORTH = 0.15


@dataclass
class Block:
    """All the terms that one table can have."""

    axes: tuple[int, int]
    factors: Ints  # (2, terms): the functions that are multiplied
    patterns: Floats  # (components, terms)
    variances: Floats  # (terms,), over the rows
    signs: Floats
    # The variance over the rows that each component starts with.
    size: float

    @classmethod
    def of_axis(cls, basis: Basis, at: int, size: float) -> "Block":
        own = basis.functions[at]
        functions = basis.first_function[at] + np.arange(len(own.table))
        signs = np.where(own.is_rising, basis.signs.get(at, 0.0), 0.0)
        return cls(
            (at, NO_AXIS),
            np.stack([functions, 0 * functions]),
            own.patterns,
            own.variances,
            signs,
            size,
        )

    @classmethod
    def of_pair(cls, basis: Basis, first: int, second: int, size: float) -> "Block":
        a, b = basis.functions[first], basis.functions[second]
        rows, columns = np.indices((len(a.table), len(b.table))).reshape(2, -1)
        is_plain, smoothness = (
            a.is_plain[rows] & b.is_plain[columns],
            a.smoothness[rows] * b.smoothness[columns],
        )
        patterns = np.zeros((N_COMPONENTS, len(rows)))
        patterns[[STRAIGHT, ROUGH, SMOOTH]] = smoothness * [
            is_plain,
            ~is_plain,
            smoothness * ~is_plain,
        ]
        factors = np.stack(
            [basis.first_function[first] + rows, basis.first_function[second] + columns]
        )
        return cls(
            (first, second),
            factors,
            patterns,
            a.variances[rows] * b.variances[columns],
            np.zeros(len(rows)),
            size,
        )


class Terms:
    """Those of every table so far, of which the likeliest are in play.

    Term 0 is the intercept. It counts as the first table's, but has no share in it.
    """

    def __init__(self) -> None:
        self.blocks: list[tuple[int, int]] = []
        self._factors, self._signs, self._variances = (
            np.zeros((2, 1), np.int64),
            np.zeros(1),
            np.ones(1),
        )
        self._owners, self._patterns, self._in_play = (
            np.zeros(1, np.int64),
            np.zeros((N_COMPONENTS, 1)),
            np.zeros(1, np.int64),
        )
        # These are of the terms in play.
        self.factors, self.signs, self.coefficients = self._factors, self._signs, np.zeros(1)
        self.prior = Prior(
            self._owners, self._patterns, np.zeros((N_COMPONENTS, 0)), np.zeros(0, np.int64)
        )

    def add(self, blocks: list[Block]) -> None:
        counts, prior = [len(block.signs) for block in blocks], self.prior
        self._owners = np.append(
            self._owners, np.repeat(len(self.blocks) + np.arange(len(blocks)), counts)
        )
        shares = (
            each.patterns / np.maximum(each.patterns @ each.variances, 1e-300)[:, None]
            for each in blocks
        )
        self._patterns = np.ascontiguousarray(np.hstack([self._patterns, *shares]))
        self._factors = np.hstack([self._factors, *(block.factors for block in blocks)])
        self._signs = np.concatenate([self._signs, *(block.signs for block in blocks)])
        self._variances = np.concatenate([self._variances, *(block.variances for block in blocks)])
        self.blocks += [block.axes for block in blocks]
        sizes = np.tile([block.size for block in blocks], (N_COMPONENTS, 1))
        prior.sizes = np.ascontiguousarray(np.hstack([prior.sizes, sizes]))
        prior.kinds = np.array([second != NO_AXIS for _, second in self.blocks], np.int64)

    def choose(self, noise: float, most: int) -> Ints:
        """Put in play the terms that stand out most from the `noise` of a coefficient.

        Those that were in play already come first. Returns the places that they had.
        """
        if not self.blocks:
            return self._in_play
        ratios = Prior(self._owners, self._patterns, self.prior.sizes, self.prior.kinds).variances
        ratios *= self._variances / noise
        ratios[0] = np.inf
        best = np.argsort(-ratios, kind="stable")[: min(most, int((ratios > _WORTH).sum()))]
        is_wanted = np.zeros(len(ratios), dtype=bool)
        is_wanted[best] = True
        kept = np.flatnonzero(is_wanted[self._in_play])
        is_wanted[self._in_play] = False
        self._in_play = chosen = np.append(self._in_play[kept], np.flatnonzero(is_wanted))
        self.coefficients = np.append(self.coefficients[kept], np.zeros(len(chosen) - len(kept)))
        self.factors, self.signs = self._factors.take(chosen, 1), self._signs[chosen]
        self.prior.blocks, self.prior.patterns = (
            self._owners[chosen],
            self._patterns.take(chosen, 1),
        )
        return kept

    def write(self, coefficients: Floats, basis: Basis, layout: Ints, values: Floats) -> None:
        """Replace the tables in `values` by those that these coefficients make."""
        tables = basis.tables
        _write(
            coefficients,
            self.factors,
            self.prior.blocks,
            tables.values,
            tables.starts,
            layout,
            values,
        )


@kernel(VECTOR, INDEXES, INDEX, VECTOR, INDEX, INDEXES, OUT_VECTOR)
def _write(
    coefficients: Floats,
    factors: Ints,
    blocks: Ints,
    tables: Floats,
    starts: Ints,
    layout: Ints,
    values: Floats,
) -> None:
    values[layout[0, 2] : layout[-1, 2]] = 0.0
    for term in range(1, len(coefficients)):
        start, width = layout[blocks[term], 2], layout[blocks[term], 3]
        first, second = tables[starts[factors[0, term]] :], tables[starts[factors[1, term]] :]
        for i in range((layout[blocks[term] + 1, 2] - start) // width * (coefficients[term] != 0)):
            for j in range(width):
                values[start + i * width + j] += (
                    coefficients[term] * first[i] * (second[j] if factors[1, term] else 1.0)
                )
