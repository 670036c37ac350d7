"""A linear model's terms in SQL."""

from collections import Counter
from collections.abc import Iterator
from functools import reduce
from math import pi

import msgspec
import numpy as np
from sqlglot import exp

from service.arrays import Floats
from service.features.crosses import Cross
from service.features.maps import BUMP_WIDTH, FeatureMap
from service.model.model import Model
from service.model.sql.expressions import (
    Sql,
    case,
    clipped,
    grouped,
    is_null,
    less,
    number,
    over,
    piecewise,
    remainder,
    scaled,
    times,
    total,
)
from service.model.sql.steps import Steps
from service.runtime.work import checkpoint

# Bumps are cut off this many widths out, because PostgreSQL refuses a number that underflows.
_FURTHEST = 20


class LinearTerms:
    def __init__(self, model: Model, effects: Floats, steps: Steps) -> None:
        """`effects` are the slopes, with each level's relative to an unseen level's."""
        self._model, self._encoder, self._effects = model, model.encoder, effects
        self._column, self._lookups = steps.column, steps.lookups

    @property
    def constant(self) -> float:
        """What centring takes from the terms that are written without it: all but the plain."""
        rest = slice(len(self._encoder.plain), self._encoder.n_dense)
        return -float(self._model.centre[rest] @ self._effects[rest])

    def __iter__(self) -> Iterator[Sql | None]:
        model, encoder, effects = self._model, self._encoder, self._effects
        columns, centre = model.columns, model.centre
        for term, at in enumerate(encoder.plain.tolist()):
            checkpoint()
            if effects[term]:
                yield scaled(effects[term], grouped(less(self._filled(at), centre[term])))
        for term, monomial in enumerate(
            encoder.powers.monomials if encoder.powers else (), len(encoder.plain)
        ):
            checkpoint()
            if effects[term]:
                yield scaled(
                    effects[term],
                    reduce(times, (self._power(*each) for each in Counter(monomial).items())),
                )
        for each, span in zip(encoder.maps, encoder.map_spans, strict=True):
            yield self._mapped(each, effects[span]) if effects[span].any() else None
        start = encoder.cross_span.start
        for cross in encoder.crosses:
            shape = encoder.width_in_cross(cross.first), encoder.width_in_cross(cross.second)
            weights = effects[start : (start := start + shape[0] * shape[1])].reshape(shape)
            if weights.any():
                yield self._crossed(cross, weights)
        for term, at in zip(encoder.gap_terms.tolist(), encoder.gaps.tolist(), strict=True):
            if effects[term]:
                yield case(
                    [(is_null(self._column(columns.numbers[at])), number(effects[term]))], number(0)
                )
        for at, span in enumerate(encoder.level_spans, len(columns.numbers)):
            yield self._weighted(at, 0.0, effects[span]) if effects[span].any() else None

    def _filled(self, at: int) -> Sql:
        cell = self._column(self._model.columns.numbers[at])
        return exp.Coalesce(this=cell, expressions=[number(self._encoder.fill[at])])

    def _power(self, at: int, power: int) -> Sql:
        powers = self._encoder.powers
        assert powers is not None
        unit = grouped(times(less(self._filled(at), powers.centre[at]), number(powers.unit[at])))
        return unit if power == 1 else exp.Pow(this=unit, expression=exp.Literal.number(power))

    def _crossed(self, cross: Cross, weights: Floats) -> Sql:
        """`weights` is (the first column's terms, the second's)."""
        if min(cross.first, cross.second) >= len(self._encoder.fill):
            return self._by_level(weights, cross.first, cross.second)
        sides = [(cross.first, cross.first_centre), (cross.second, cross.second_centre)]
        if cross.first >= len(self._encoder.fill):  # One lookup serves all of a category's terms.
            sides, weights = sides[::-1], weights.T
        return total(
            times(self._weighted(*sides[0], alone), self._weighted(*sides[1], row))
            for alone, row in zip(np.eye(len(weights)), weights, strict=True)
            if row.any()
        )

    def _weighted(self, at: int, centre: float, weights: Floats) -> Sql:
        """The weighted sum of a column's own terms: its levels, itself, or those of its maps."""
        encoder = self._encoder
        if not weights.any():
            return number(0)
        if at >= len(encoder.fill):
            return self._by_level(weights, at)
        if at in encoder.plain:
            return total([scaled(weights[0], grouped(less(self._filled(at), centre)))])
        maps = [each for each in encoder.maps if each.column == at]
        parts = np.split(weights, np.cumsum([each.width for each in maps])[:-1])
        mapped = (self._mapped(*each) for each in zip(maps, parts, strict=True) if each[1].any())
        return less(total(mapped), centre * weights.sum())

    def _by_level(self, weights: Floats, *categories: int) -> Sql:
        columns = self._model.columns
        names = (columns.categories[at - len(columns.numbers)] for at in categories)
        with_unseen = np.pad(weights, (0, 1))
        return self._lookups.pick(with_unseen, [self._column(name) for name in names])

    def _mapped(self, basis: FeatureMap, weights: Floats) -> Sql:
        x = self._filled(basis.column)
        if basis.kind == "log":
            return total([scaled(weights[0], exp.Ln(this=x))])
        if basis.kind == "cyclic":
            angle = times(number(2 * pi), over(remainder(x, basis.period), basis.period))
            waves = (exp.Sin(this=angle), exp.Cos(this=angle.copy()))
            return total(map(scaled, weights, waves))
        span = basis.high - basis.low
        position = over(less(x, basis.low), span) if span > 0 else number(0)
        steps = times(position, number(basis.size - 1 or 2))
        if basis.kind == "spline":
            return _spline(basis, weights, steps)
        return total(
            scaled(weight, _bump(less(steps.copy(), centre)))
            for centre, weight in enumerate(weights, basis.size == 1)
        )


def _bump(steps: Sql) -> Sql:
    distance = clipped(over(steps, BUMP_WIDTH), -_FURTHEST, _FURTHEST)
    return exp.Exp(
        this=times(number(-0.5), exp.Pow(this=distance, expression=exp.Literal.number(2)))
    )


def _spline(basis: FeatureMap, weights: Floats, steps: Sql) -> Sql:
    """A line, a cubic between each two knots, and a line; each found from points on it."""
    unit, last = msgspec.structs.replace(basis, low=0.0, high=basis.size - 1.0), basis.size - 1
    before, inside, after = np.array([-1.0, 0]), np.linspace(0, 1, 4), np.array([0, 1.0])
    pieces = []
    for knot, points in [(0, before), *((at, inside) for at in range(last)), (last, after)]:
        checkpoint()
        values = weights @ unit.apply(knot + points)
        highest, *lower = np.linalg.solve(np.vander(points), values)
        piece = number(highest)
        for coefficient in lower:
            piece = total([number(coefficient), times(less(steps.copy(), knot), piece)])
        pieces.append(piece)
    return piecewise(steps, range(basis.size), pieces)
