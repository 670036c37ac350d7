"""An additive model as tables: values at the nodes of one axis or two, joined by straight lines."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from service.arrays import Codes, Floats, Ints
from service.runtime.caching import cached_property
from service.runtime.kernels import BOOL, CODES, INDEX, INDEXES, MATRIX, VECTOR, kernel

AxisKind = Literal["curve", "levels", "weekday", "season", "hour"]
# In days, counted from 1970-01-01, which was a Thursday.
PERIODS = {"weekday": 7.0, "season": 365.2425, "hour": 1.0}
_KINDS: tuple[AxisKind, ...] = ("curve", "levels", "weekday", "season", "hour")
_CURVE, _LEVELS, _WEEKDAY, _SEASON, _HOUR = range(5)
_YEAR = PERIODS["season"]
NO_AXIS = -1


class Axis(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Its last node is for a gap, or for a level that has no other. Beyond its knots it is flat."""

    kind: AxisKind
    # Among the categories for `levels`, and otherwise among the number columns.
    column: int
    # Ascending; for a cycle, the days into it, from Monday, New Year or midnight.
    knots: Floats
    # For `levels`, each level's node.
    nodes: Ints

    @property
    def n_nodes(self) -> int:
        return 1 + (
            int(self.nodes.max(initial=-1)) + 1 if self.kind == "levels" else len(self.knots)
        )


class Located(NamedTuple):
    """Each is (axes, rows): the node at or before the cell, and its way from there to the next."""

    nodes: Codes
    fractions: Floats


class Locator:
    def __init__(self, axes: list[Axis]) -> None:
        self.sizes = np.array([axis.n_nodes for axis in axes], dtype=np.int64)
        parts = [axis.nodes if axis.kind == "levels" else axis.knots for axis in axes]
        self._points: Floats = np.concatenate([np.zeros(0), *parts], dtype=np.float64)
        starts = accumulate(map(len, parts), initial=0)
        layout = [
            (_KINDS.index(axis.kind), axis.column, start, size)
            for axis, start, size in zip(axes, starts, self.sizes.tolist(), strict=False)
        ]
        self._layout = np.array(layout, dtype=np.int64).reshape(-1, 4)

    def locate(self, matrix: Floats, index: Ints, columns: Ints, codes: Codes) -> Located:
        """`matrix[index][:, columns]` holds the numbers, and `codes` those rows' levels."""
        return Located(*_locate(matrix, index, columns, codes, self._layout, self._points))

    def layout(self, blocks: list[tuple[int, int]]) -> Ints:
        """For each table: its axes, where its values start, and its second axis's size.

        Then the end.
        """
        sizes, layout, start = [*self.sizes.tolist(), 1], [], 0
        for first, second in blocks:
            layout.append((first, second, start, sizes[second]))
            start += sizes[first] * sizes[second]
        return np.array([*layout, (0, 0, start, 0)], dtype=np.int64)


class Additive(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    axes: list[Axis]
    # Each table's two axes, of which the second may be NO_AXIS.
    blocks: list[tuple[int, int]]
    # The tables one after another, each with its second axis running fastest.
    values: Floats

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.axes)

    @cached_property
    def layout(self) -> Ints:
        return self.locator.layout(self.blocks)

    def table(self, block: int) -> Floats:
        start, width = self.layout[block, 2:]
        return self.values[start : self.layout[block + 1, 2]].reshape(-1, width)

    def sources(self, numbers: Sequence[str], categories: Sequence[str]) -> list[tuple[str, ...]]:
        """The columns of each table."""
        names = [
            (categories if axis.kind == "levels" else numbers)[axis.column] for axis in self.axes
        ]
        return [
            tuple(dict.fromkeys(names[at] for at in block if at != NO_AXIS))
            for block in self.blocks
        ]


def look_up(located: Located, layout: Ints, values: Floats, by_block: bool = False) -> Floats:
    """The sum of the tables for each row, of shape (1, rows); or else (tables, rows)."""
    return _look_up(located.nodes, located.fractions, layout, values, by_block)


@kernel(reorder=True, lean=True)
def _count_up_to(knots: Floats, x: float) -> int:
    count = 0
    for at in range(len(knots)):  # So few that comparing with all beats a search.
        count += knots[at] <= x
    return count


@kernel(MATRIX, INDEX, INDEX, CODES, INDEXES, VECTOR)
def _locate(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, layout: Ints, points: Floats
) -> tuple[Codes, Floats]:
    nodes, fractions = (
        np.empty((len(layout), len(index)), np.int32),
        np.zeros((len(layout), len(index))),
    )
    for first in range(0, len(index), 256):
        rows = range(first, min(first + 256, len(index)))
        for at in range(len(layout)):
            kind, column, start, other = (
                layout[at, 0],
                layout[at, 1],
                layout[at, 2],
                layout[at, 3] - 1,
            )
            if kind == _LEVELS:
                for i in rows:
                    node = points[start + codes[i, column]] if codes[i, column] >= 0 else -1
                    nodes[at, i] = node if node >= 0 else other
                continue
            knots = points[start : start + other]
            for i in rows:
                x = matrix[index[i], columns[column]]
                if kind != _CURVE:
                    x = (
                        (np.floor(x) + 3) % 7
                        if kind == _WEEKDAY
                        else x % (_YEAR if kind == _SEASON else 1)
                    )
                node = _count_up_to(knots, x) - 1
                nodes[at, i] = max(node, 0) if x == x else other
                if 0 <= node < other - 1:
                    fractions[at, i] = (x - knots[node]) / (knots[node + 1] - knots[node])
    return nodes, fractions


@kernel(CODES, MATRIX, INDEXES, VECTOR, BOOL)
def _look_up(
    nodes: Codes, fractions: Floats, layout: Ints, values: Floats, by_block: bool
) -> Floats:
    n_blocks, n_rows = len(layout) - 1, nodes.shape[1]
    found = np.zeros((n_blocks if by_block else 1, n_rows))
    for block in range(n_blocks):
        first, second, start, width = (
            layout[block, 0],
            layout[block, 1],
            layout[block, 2],
            layout[block, 3],
        )
        at = block if by_block else 0
        for i in range(n_rows):
            down = fractions[first, i]
            near = np.uint64(
                start + nodes[first, i] * width + (nodes[second, i] if second >= 0 else 0)
            )
            far = near + np.uint64(width * (down > 0))
            value = values[near] + down * (values[far] - values[near])
            if second >= 0 and fractions[second, i] > 0:
                near, far = near + np.uint64(1), far + np.uint64(1)
                value += fractions[second, i] * (
                    values[near] + down * (values[far] - values[near]) - value
                )
            found[at, i] += value
    return found
