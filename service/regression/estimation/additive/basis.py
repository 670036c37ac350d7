"""One training set's axes and their functions, with a sample of its rows placed on them."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Codes, Floats, Ints
from service.features.additive import Axis, Located, Locator
from service.features.knots import Spacing, level_axis
from service.regression.estimation.additive.functions import Functions, functions_on
from service.regression.estimation.design import Design
from service.runtime.kernels import CODES, INDEX, INT, MATRIX, VECTOR, kernel
from service.runtime.work import checkpoint, claim_memory
from service.solver.rows import Rows

# The most knots of a curve, and of a surface's side; and about how many all curves may have.
_KNOTS, _COARSE_KNOTS, _ALL_KNOTS = 64, 12, 1_200
# A category with more levels than this, or past this many in all, is fitted apart from the other
# terms.
_JOINT_LEVELS, _ALL_JOINT_LEVELS = 256, 800


@dataclass
class Placer:
    """Places rows on axes. It may travel to another machine."""

    locator: Locator
    # Where each category's levels start among the terms of a row.
    level_starts: Codes

    def __call__(self, rows: Rows) -> Located:
        return self.locator.locate(
            rows.matrix, rows.index, rows.columns, rows.codes - self.level_starts
        )


@dataclass
class FunctionTables:
    """Every axis's functions in one array. Function 0 is the constant."""

    values: Floats
    # (functions,): each one's axis, and where its table starts.
    axes: Ints
    starts: Ints

    def at(self, located: Located, rows: slice, functions: Ints) -> Floats:
        """Of shape (functions, rows)."""
        start, stop, _ = rows.indices(located.nodes.shape[1])
        return _interpolate(
            *located, start, stop, self.values, self.axes[functions], self.starts[functions]
        )


class Basis:
    def __init__(
        self, design: Design, sample: Rows, level_weights: list[Floats], n_rows: int
    ) -> None:
        """`level_weights` and `n_rows` are of all the training rows, not only the sample."""
        self.n_rows, self.axes = n_rows, list[Axis]()
        # The axes that have a curve, those that may be crossed, and those fitted apart; and signs.
        self.mains, self.sides, self.apart, self.signs = (
            list[int](),
            list[int](),
            list[int](),
            dict[int, float](),
        )
        self._add_numbers(design, sample)
        self._add_categories(level_weights)
        claim_memory(12 * len(self.axes) * len(sample))
        starts = np.array([span.start for span in design.encoder.level_spans], dtype=np.int32)
        self.place = Placer(Locator(self.axes), starts)
        self.located = self.place(sample)
        self.functions: dict[int, Functions] = {}
        for at in dict.fromkeys([*self.mains, *self.sides]):
            axis, size = self.axes[at], int(self.place.locator.sizes[at])
            shares = (
                np.append(level_weights[axis.column][axis.nodes >= 0], 0)
                if axis.kind == "levels"
                else _node_weights(*self.located, at, sample.weights, size)
            )
            self.functions[at] = functions_on(axis, shares / shares.sum(), at in self.signs)
        self.mains, self.sides = (
            [at for at in each if len(self.functions[at].table)]
            for each in (self.mains, self.sides)
        )
        self.first_function, self.tables = _flattened(self.functions)

    def _add_numbers(self, design: Design, sample: Rows) -> None:
        spec, columns = design.data.spec, design.columns
        used = [
            at
            for at, name in enumerate(columns.numbers)
            if name not in spec.offset_names or name in (spec.features or ())
        ]
        n_knots = int(
            np.clip(min(1.2 * self.n_rows**0.42, _ALL_KNOTS / max(len(used), 1)), 2, _KNOTS)
        )
        n_coarse = int(np.clip(1.3 * self.n_rows**0.25, 3, _COARSE_KNOTS))
        for at in used:
            checkpoint()
            name, spacing = (
                columns.numbers[at],
                Spacing(sample.matrix[sample.index, sample.columns[at]]),
            )
            if not len(spacing.values):
                continue
            self.mains.append(main := self._added(spacing.axis(at, n_knots)))
            if name in spec.signs:  # A surface or a cycle could undo its direction.
                self.signs[main] = 1.0 if spec.signs[name] == "+" else -1.0
                continue
            is_coarse = len(self.axes[main].knots) - 2 <= n_coarse
            self.sides.append(main if is_coarse else self._added(spacing.axis(at, n_coarse)))
            for cycle in spacing.cycles(at) if columns.reading(name).kind == "date" else ():
                self.mains.append(self._added(cycle))
                self.sides.append(self.mains[-1])

    def _add_categories(self, level_weights: list[Floats]) -> None:
        counts, total = [np.count_nonzero(each) for each in level_weights], 0
        for column in np.argsort(counts, kind="stable").tolist():
            at, total = (
                self._added(level_axis(column, level_weights[column] > 0)),
                total + int(counts[column]),
            )
            is_joint = counts[column] <= _JOINT_LEVELS and total <= _ALL_JOINT_LEVELS
            for each in (self.mains, self.sides) if is_joint else (self.apart,):
                each.append(at)

    def _added(self, axis: Axis) -> int:
        self.axes.append(axis)
        return len(self.axes) - 1

    def column_of(self, at: int) -> tuple[bool, int]:
        return self.axes[at].kind == "levels", self.axes[at].column


@kernel(CODES, MATRIX, INT, VECTOR, INT)
def _node_weights(nodes: Codes, fractions: Floats, axis: int, weights: Floats, size: int) -> Floats:
    found = np.zeros(size + 1)
    for i in range(len(weights)):
        later = weights[i] * fractions[axis, i]
        found[nodes[axis, i]] += weights[i] - later
        found[nodes[axis, i] + 1] += later
    return found[:size]


def _flattened(functions: dict[int, Functions]) -> tuple[dict[int, int], FunctionTables]:
    tables = [each.table for each in functions.values()]
    counts = [len(table) for table in tables]
    widths = np.repeat([table.shape[1] for table in tables], counts).astype(np.int64)
    firsts = dict(zip(functions, (1 + np.cumsum([0, *counts])).tolist(), strict=False))
    values = np.concatenate([np.zeros(0), *(table.ravel() for table in tables)])
    axes = np.append(-1, np.repeat(list(functions), counts)).astype(np.int64)
    return firsts, FunctionTables(values, axes, np.append(0, np.cumsum(widths) - widths))


@kernel(CODES, MATRIX, INT, INT, VECTOR, INDEX, INDEX)
def _interpolate(
    nodes: Codes, fractions: Floats, start: int, stop: int, values: Floats, axes: Ints, starts: Ints
) -> Floats:
    found = np.empty((len(axes), stop - start))
    for at in range(len(axes)):
        if axes[at] < 0:
            found[at] = 1.0
            continue
        table, out = values[starts[at] :], found[at]
        own_nodes, own_fractions = nodes[axes[at], start:stop], fractions[axes[at], start:stop]
        for i in range(len(out)):
            near = np.uint64(own_nodes[i])
            far = near + np.uint64(own_fractions[i] > 0)
            out[i] = table[near] + own_fractions[i] * (table[far] - table[near])
    return found
