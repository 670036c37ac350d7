"""The caller's objective, as a penalty on the standardized problem that the solvers take."""

from dataclasses import dataclass, field

import numpy as np

from service.compiled import Floats, Ints
from service.errors import InvalidError, shown
from service.features.columns import Columns
from service.features.encoder import Encoder
from service.regression.recipe import Recipe
from service.solver.penalty import Penalty
from service.solver.problem import Scaling


@dataclass
class Objective:
    standardize: bool
    # What one unit of the caller's alpha is worth on the mean scale, for each kind of penalty.
    l1_rate: float
    l2_rate: float
    factors: Floats
    signs: Floats
    # Terms with neither a penalty nor a sign.
    free: Ints | None
    _standardized: dict[float, Penalty] = field(default_factory=dict)

    @classmethod
    def of(cls, recipe: Recipe, columns: Columns, encoder: Encoder, weight: float) -> "Objective":
        """`weight` is the whole training set's, so that every fold converts alpha alike."""
        rates = (0.5 / weight, 1 / weight) if recipe.alpha_scale == "sum" else (1.0, 1.0)
        factors, signs, free = np.ones(encoder.n_terms), np.zeros(encoder.n_terms), None
        if recipe.penalty_factors or recipe.signs:
            sources = encoder.term_sources(columns)
            # A cross term is penalized as the more penalized of its columns.
            factors[:] = [
                max(recipe.penalty_factors.get(name, 1.0) for name in term) for term in sources
            ]
            for term, sign in _signed_terms(recipe, columns, encoder).items():
                signs[term] = sign
            free = np.flatnonzero((factors == 0) & (signs == 0))
        return cls(
            recipe.standardize,
            *rates,
            factors,
            signs,
            free if free is not None and len(free) else None,
        )

    def penalty(self, l1_ratio: float, scaling: Scaling) -> Penalty:
        if not self.standardize:
            unit = scaling.unit[:-1]
            return self._penalty(l1_ratio, np.where(unit > 0, unit, unit.max(initial=0.0) or 1.0))
        if l1_ratio not in self._standardized:
            self._standardized[l1_ratio] = self._penalty(l1_ratio, np.ones(len(self.factors)))
        return self._standardized[l1_ratio]

    def _penalty(self, l1_ratio: float, unit: Floats) -> Penalty:
        """`unit` turns a standardized coefficient into the one that is penalized."""
        l1, l2 = l1_ratio * self.l1_rate, (1 - l1_ratio) * self.l2_rate
        weights = self.factors * unit
        return Penalty(l1 * weights, l2 * weights * unit, self.signs, (l1 + l2) * unit)


def _signed_terms(recipe: Recipe, columns: Columns, encoder: Encoder) -> dict[int, float]:
    plain = {columns.numbers[column]: term for term, column in enumerate(encoder.plain.tolist())}
    monomials = encoder.powers.monomials if encoder.powers else []
    powered = {columns.numbers[column] for monomial in monomials for column in monomial}
    for name in recipe.signs:
        if name in powered or (name not in plain and encoder.n_terms):
            raise InvalidError(
                "invalid_option",
                f"`signs` needs a column with one coefficient, but {shown(name)} is a category, "
                "or has powers or a feature map.",
                column=name,
            )
    return {
        plain[name]: 1.0 if sign == "+" else -1.0
        for name, sign in recipe.signs.items()
        if name in plain
    }
