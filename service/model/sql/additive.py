"""An additive model's tables in SQL.

The knots cut a number's axis into pieces: one below the first knot, one after each, and one for a
gap. On a piece the table is a value plus a slope times the distance from the piece's start.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import compress, product

import numpy as np
from sqlglot import exp

from service.arrays import Floats
from service.features.additive import NO_AXIS, PERIODS, Additive, Axis
from service.model.model import Model
from service.model.sql.expressions import Sql, grouped, less, number, remainder, times, whole
from service.model.sql.steps import Steps


class AdditiveTerms:
    def __init__(self, model: Model, tables: Additive, steps: Steps) -> None:
        self._columns, self._tables, self._steps = model.columns, tables, steps

    def __iter__(self) -> Iterator[Sql]:
        for at, block in enumerate(self._tables.blocks):
            axes = [axis for axis in block if axis != NO_AXIS]
            table = self._tables.table(at)
            for slopes in product((False, True), repeat=len(axes)):
                yield from self._term(table if len(axes) == 2 else table[:, 0], axes, slopes)

    def _term(self, table: Floats, axes: list[int], slopes: tuple[bool, ...]) -> Iterator[Sql]:
        """The part that is a slope along some axes and a value along the others, if it has one."""
        for dimension, (axis, is_slope) in enumerate(zip(axes, slopes, strict=True)):
            along = _on_pieces(self._tables.axes[axis], table.swapaxes(0, dimension), is_slope)
            table = along.swapaxes(0, dimension)
        if table.any():
            picked = self._steps.lookups.pick(table, [self._piece(axis) for axis in axes])
            distances = (self._distance(axis) for axis in compress(axes, slopes))
            yield reduce(times, distances, picked)

    def _piece(self, at: int) -> Sql:
        axis = self._tables.axes[at]
        if axis.kind == "levels":
            return self._steps.column(self._columns.categories[axis.column])
        found = self._steps.lookups.piece(self._position(axis), axis.knots)
        piece = exp.Coalesce(this=found, expressions=[whole(len(axis.knots) + 1)])
        return self._steps.derived(1, f"piece_{at}", piece)

    def _distance(self, at: int) -> Sql:
        axis = self._tables.axes[at]
        starts = np.concatenate([axis.knots[:1], axis.knots, axis.knots[-1:]])
        start = self._steps.lookups.pick(starts, [self._piece(at)])
        distance = exp.Sub(this=self._position(axis), expression=exp.Paren(this=start))
        known = exp.Coalesce(this=distance, expressions=[number(0)])
        return self._steps.derived(2, f"distance_{at}", known)

    def _position(self, axis: Axis) -> Sql:
        cell = self._steps.column(self._columns.numbers[axis.column])
        if axis.kind == "curve":
            return cell
        days = less(exp.Floor(this=cell), -3) if axis.kind == "weekday" else cell  # From a Monday.
        return grouped(remainder(days, PERIODS[axis.kind]))


def _on_pieces(axis: Axis, nodes: Floats, is_slope: bool) -> Floats:
    """From a row for each of the axis's nodes, a row for each of its pieces."""
    if axis.kind == "levels":
        return np.zeros_like(nodes) if is_slope else nodes
    if not is_slope:
        return np.concatenate([nodes[:1], nodes])
    flat = np.zeros_like(nodes[:1])
    between = (np.diff(nodes[:-1], axis=0).T / np.diff(axis.knots)).T
    return np.concatenate([flat, between, flat, flat])
