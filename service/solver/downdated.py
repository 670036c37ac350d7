"""A fold's quadratic as the moments of all rows less a few held-out ones, never multiplied out.

With thousands of terms, forming each fold's Gram matrix costs more than the path that uses a
few hundred of its rows.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.solver.moments import LEAST_SHARE, Moments
from service.solver.quadratic import Quadratic, Scaling, block_of, scales, times_rows
from service.solver.rows import Rows


@dataclass
class DowndatedQuadratic(Quadratic):
    """The fold's centred cross-products are `cross − heldᵀ·held`."""

    cross: Floats  # (terms + 1, terms + 1), of all rows
    held: Floats  # (held-out rows + 1, terms + 1)

    @classmethod
    def of(cls, total: Moments, rows: Rows, floors: Floats) -> "DowndatedQuadratic | None":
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
        scale, inverse_scale = scales(total.origin + shift, squares / weight, True, floors)
        xty = (
            (total.cross[-1] - held[:, -1] @ held)
            * inverse_scale
            * (inverse_scale[-1] > 0)
            / weight
        )
        return cls(
            Scaling(weight, total.origin, shift, scale, inverse_scale, True),
            xty[:-1],
            total.cross,
            held,
        )

    def gram_of(self, terms: Ints, others: Ints) -> Floats:
        block, held, inverse_scale = (
            block_of(self.cross, terms, others),
            self.held.take(terms, 1),
            self.scaling.inverse_scale,
        )
        block -= held.T @ (held if others is terms else self.held.take(others, 1))
        block *= inverse_scale[others]
        block *= (inverse_scale[terms] / self.scaling.weight)[:, None]
        return block

    def gradients(self, terms: Ints, coefficients: Floats) -> Floats:
        inverse_scale = self.scaling.inverse_scale
        slopes = coefficients * inverse_scale[terms]
        fitted = times_rows(slopes, self.cross, terms)
        fitted -= (slopes @ self.held.take(terms, 1).T) @ self.held
        return np.asarray(self.xty - fitted[:, :-1] * (inverse_scale[:-1] / self.scaling.weight))
