"""A fold's problem as the moments of all rows less a few held-out ones, never multiplied out.

With thousands of terms, forming each fold's Gram matrix costs more than the path that uses a
few hundred of its rows.
"""

from dataclasses import dataclass

import numpy as np

from service.compiled import Floats, Ints
from service.solver.moments import LEAST_SHARE, Moments
from service.solver.problem import GramProblem, Problem, Scaling, block_of, scales
from service.solver.rows import Rows


@dataclass
class DowndatedProblem(Problem):
    """The fold's centred cross-products are `cross − heldᵀ·held`."""

    cross: Floats
    held: Floats

    @classmethod
    def of(cls, total: Moments, rows: Rows, floors: Floats) -> "DowndatedProblem | None":
        """With an intercept. None where subtracting would lose accuracy."""
        weight = total.weight - rows.weights.sum()
        if weight < LEAST_SHARE * total.weight:
            return None
        held = np.empty((len(rows) + 1, len(total.origin)))
        held[:-1, :-1], held[:-1, -1] = rows.dense(centre=total.origin), rows.y - total.origin[-1]
        held[:-1] -= total.shift
        # The last row moves the centre from the mean of all rows to the fold's.
        held[-1] = moved = -(rows.weights @ held[:-1]) / weight
        held *= np.sqrt(np.append(rows.weights, weight))[:, None]
        squares = total.cross.diagonal() - np.einsum("ij,ij->j", held, held)
        if (squares < LEAST_SHARE * total.cross.diagonal()).any():
            return None
        shift = total.shift + moved
        scale, unit = scales(total.origin + shift, squares / weight, True, floors)
        target = (total.cross[-1] - held[:, -1] @ held) * unit * (unit[-1] > 0) / weight
        return cls(
            Scaling(weight, total.origin, shift, scale, unit, True), target[:-1], total.cross, held
        )

    def gram_of(self, terms: Ints, others: Ints) -> Floats:
        block, held, unit = (
            block_of(self.cross, terms, others),
            self.held.take(terms, 1),
            self.scaling.unit,
        )
        block -= held.T @ (held if others is terms else self.held.take(others, 1))
        block *= unit[others]
        block *= (unit[terms] / self.scaling.weight)[:, None]
        return block

    def gradients(self, terms: Ints, coefficients: Floats) -> Floats:
        unit = self.scaling.unit
        slopes = coefficients * unit[terms]
        fitted = slopes @ self.cross[terms] - (slopes @ self.held.take(terms, 1).T) @ self.held
        return np.asarray(self.target - fitted[:, :-1] * (unit[:-1] / self.scaling.weight))

    def less(self, terms: Ints, whitener: Floats) -> Problem:
        everything = np.arange(self.n_terms)
        return GramProblem(self.scaling, self.target, self.gram_of(everything, everything)).less(
            terms, whitener
        )
