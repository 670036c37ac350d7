"""The terms of an additive fit.

Each is one function, or the product of two, and belongs to a table.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.features.additive import NO_AXIS
from service.regression.estimation.additive.basis import Basis
from service.runtime.kernels import INDEX, INDEXES, OUT_VECTOR, VECTOR, kernel
from service.solver.smoothing import Prior


@dataclass
class Block:
    """The terms of one table."""

    axes: tuple[int, int]
    factors: Ints  # (2, terms): the functions that are multiplied
    patterns: Floats  # (components, terms): each adds up to a variance of 1 over the rows
    signs: Floats

    @classmethod
    def of_axis(cls, basis: Basis, at: int) -> "Block":
        own = basis.functions[at]
        functions = basis.first_function[at] + np.arange(len(own.table))
        factors, signs = (
            np.stack([functions, 0 * functions]),
            np.where(own.is_rising, basis.signs.get(at, 0.0), 0.0),
        )
        return cls((at, NO_AXIS), factors, _normalized(own.patterns, own.variances), signs)

    @classmethod
    def of_pair(cls, basis: Basis, first: int, second: int, most: int) -> "Block":
        """The `most` products that are likely to matter most."""
        a, b = basis.functions[first], basis.functions[second]
        smoothness, variances = (
            np.outer(a.smoothness, b.smoothness).ravel(),
            np.outer(a.variances, b.variances).ravel(),
        )
        kept = np.sort(np.argsort(-smoothness * np.sqrt(variances), kind="stable")[:most])
        rows, columns = np.divmod(kept, len(b.table))
        is_plain, smoothness = a.is_plain[rows] & b.is_plain[columns], smoothness[kept]
        patterns = np.array(
            [is_plain, smoothness * ~is_plain, smoothness**2 * ~is_plain, 0 * smoothness]
        )
        factors = np.stack(
            [basis.first_function[first] + rows, basis.first_function[second] + columns]
        )
        return cls(
            (first, second), factors, _normalized(patterns, variances[kept]), np.zeros(len(kept))
        )


def _normalized(patterns: Floats, variances: Floats) -> Floats:
    return patterns / np.maximum(patterns @ variances, 1e-300)[:, None]


class Terms:
    """Term 0 is the intercept. It counts as the first table's, but has no share in it."""

    def __init__(self) -> None:
        self.blocks: list[tuple[int, int]] = []
        self.factors, self.signs, self.coefficients = (
            np.zeros((2, 1), np.int64),
            np.zeros(1),
            np.zeros(1),
        )
        self.prior = Prior(
            np.zeros(1, np.int64), np.zeros((4, 1)), np.zeros((4, 0)), np.zeros(0, np.int64)
        )

    def add(self, blocks: list[Block], size: float) -> None:
        """Each starts with components of this size."""
        prior, counts = self.prior, [len(block.signs) for block in blocks]
        owners = np.repeat(len(self.blocks) + np.arange(len(blocks)), counts)
        self.prior = Prior(
            np.append(prior.blocks, owners),
            np.hstack([prior.patterns, *(block.patterns for block in blocks)]),
            np.hstack([prior.sizes, np.full((4, len(blocks)), size)]),
            np.append(prior.kinds, [block.axes[1] != NO_AXIS for block in blocks]).astype(np.int64),
        )
        self.blocks += [block.axes for block in blocks]
        self.factors = np.hstack([self.factors, *(block.factors for block in blocks)])
        self.signs = np.concatenate([self.signs, *(block.signs for block in blocks)])
        self.coefficients = np.append(self.coefficients, np.zeros(len(owners)))

    def keep(self, kept: Mask) -> None:
        self.factors, self.signs = self.factors.compress(kept, 1), self.signs[kept]
        self.prior.blocks, self.prior.patterns = (
            self.prior.blocks[kept],
            self.prior.patterns[:, kept],
        )
        self.coefficients = self.coefficients[kept]

    def write(self, basis: Basis, layout: Ints, values: Floats) -> None:
        """Replace the tables in `values` by those that the coefficients make."""
        tables = basis.tables
        _write(
            self.coefficients,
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
