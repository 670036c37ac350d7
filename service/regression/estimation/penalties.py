"""The caller's options on the penalty, in the standardized form that the solvers take."""

from dataclasses import dataclass, field

import numpy as np

from service.arrays import Floats, Ints
from service.columns.values import Columns
from service.errors import InvalidError, shown
from service.features.encoder import Encoder
from service.regression.estimation.design import Design
from service.regression.spec import Estimator, FitSpec
from service.solver.penalized.path_solver import PathSolver
from service.solver.penalty import Penalty
from service.solver.quadratic import Quadratic, Scaling


@dataclass
class Penalties:
    standardize: bool
    # What the caller's alpha of 1 is worth on the mean scale, for each kind of penalty.
    l1_rate: float
    l2_rate: float
    factors: Floats  # (terms,)
    signs: Floats  # (terms,)
    # Terms with neither a penalty nor a sign.
    free: Ints | None
    _standardized: dict[float, Penalty] = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, weight: float) -> "Penalties":
        """`weight` is the whole training set's, so that every fold converts alpha alike."""
        spec, columns, encoder = design.data.spec, design.columns, design.encoder
        rates = (0.5 / weight, 1 / weight) if spec.alpha_scale == "sum" else (1.0, 1.0)
        factors, signs, free = np.ones(encoder.n_terms), np.zeros(encoder.n_terms), None
        if spec.penalty_factors or spec.signs:
            sources = encoder.term_sources(columns)
            # A cross term is penalized as the more penalized of its columns.
            factors[:] = [
                max(spec.penalty_factors.get(name, 1.0) for name in term) for term in sources
            ]
            for term, sign in _signed_terms(spec, columns, encoder).items():
                signs[term] = sign
            free = np.flatnonzero((factors == 0) & (signs == 0))
        return cls(
            spec.standardize,
            *rates,
            factors,
            signs,
            free if free is not None and len(free) else None,
        )

    def solver(self, estimator: Estimator, quadratic: Quadratic) -> PathSolver:
        penalty = self.penalty(estimator.l1_ratio or 0.0, quadratic.scaling)
        return PathSolver(quadratic, penalty, self.free)

    def lasso_range(self, top: float, n_rows: int) -> tuple[float, float]:
        """Where a default grid starts and ends, given the alpha that empties the model."""
        top = top or 1.0
        return top, top * (1e-3 if n_rows > len(self.factors) else 1e-2)

    def ridge_range(
        self, scaling: Scaling, n_rows: int, curvature: float = 1.0
    ) -> tuple[float, float]:
        """No alpha empties the model.

        These run from shrinking a thousandfold to all but not at all.
        """
        l2 = self.penalty(0.0, scaling).l2[(scaling.inverse_scale[:-1] > 0) & (self.factors > 0)]
        l2 = (l2 if len(l2) else np.ones(1)) / curvature
        return 1e3 * max(1, len(self.factors) / n_rows) / l2.min(), 1e-4 / l2.max()

    def penalty(self, l1_ratio: float, scaling: Scaling) -> Penalty:
        if not self.standardize:
            inverse_scale = scaling.inverse_scale[:-1]
            return self._penalty(
                l1_ratio,
                np.where(inverse_scale > 0, inverse_scale, inverse_scale.max(initial=0.0) or 1.0),
            )
        if l1_ratio not in self._standardized:
            self._standardized[l1_ratio] = self._penalty(l1_ratio, np.ones(len(self.factors)))
        return self._standardized[l1_ratio]

    def _penalty(self, l1_ratio: float, inverse_scale: Floats) -> Penalty:
        """`inverse_scale` turns a standardized coefficient into the one that is penalized."""
        l1, l2 = l1_ratio * self.l1_rate, (1 - l1_ratio) * self.l2_rate
        weights = self.factors * inverse_scale
        return Penalty(
            l1 * weights, l2 * weights * inverse_scale, self.signs, (l1 + l2) * inverse_scale
        )


def _signed_terms(spec: FitSpec, columns: Columns, encoder: Encoder) -> dict[int, float]:
    plain = {columns.numbers[column]: term for term, column in enumerate(encoder.plain.tolist())}
    monomials = encoder.powers.monomials if encoder.powers else []
    powered = {columns.numbers[column] for monomial in monomials for column in monomial}
    shaped = {each.column for each in encoder.maps}.union(
        *((each.first, each.second) for each in encoder.crosses)
    )
    powered |= {name for at, name in enumerate(columns.numbers) if at in shaped}
    for name in spec.signs:
        if name in powered or (name not in plain and encoder.n_terms):
            raise InvalidError(
                "invalid_option",
                f"`signs` needs a column with one coefficient, but {shown(name)} is a category, "
                "or has powers, interactions or a feature map.",
                column=name,
            )
    return {
        plain[name]: 1.0 if sign == "+" else -1.0
        for name, sign in spec.signs.items()
        if name in plain
    }
