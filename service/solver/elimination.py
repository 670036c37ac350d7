"""Taking a long category's levels out of a system in G, which leaves a small one."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.solver.quadratic import Quadratic

# A category is eliminated if it has this many levels, and this many for each other term.
_MANY_LEVELS, _LEVELS_A_TERM = 100, 4


@dataclass
class Elimination:
    """The levels' block of G is diagonal, less u·uᵀ for centring.

    With the intercept as one more unknown, whose column is u, the block is just the diagonal.
    The rest of the unknowns are the other terms and then that intercept, if there is one.
    """

    # Places among the terms of the system.
    levels: Ints
    others: Ints
    diagonal: Floats  # (levels,)
    u: Floats  # (levels,)
    coupling: Floats  # (rest, levels)
    corner: Floats  # (rest, rest)

    @classmethod
    def of(cls, quadratic: Quadratic, terms: Ints) -> "Elimination | None":
        """None unless a long category makes up most of these ascending terms."""
        scaling, span = quadratic.scaling, quadratic.exclusive
        if len(span) <= _MANY_LEVELS:
            return None
        levels = np.arange(*np.searchsorted(terms, [span.start, span.stop]))
        others = np.delete(np.arange(len(terms)), levels)
        if len(levels) <= max(_MANY_LEVELS, _LEVELS_A_TERM * len(others)):
            return None
        u, size = (scaling.centre * scaling.inverse_scale)[terms[levels]], len(others)
        coupling = np.vstack([quadratic.gram_of(terms[others], terms[levels]), u])
        corner = np.eye(size + scaling.intercept)
        corner[:size, :size] = quadratic.gram_of(terms[others], terms[others])
        return cls(levels, others, 1 + u**2, u, coupling[: len(corner)], corner)

    def reduced(self, added: Floats) -> tuple[Floats, Floats]:
        """For G + diag(added): the inverse of the levels' diagonal, and the system of the rest."""
        inverse = 1 / (self.diagonal + added[self.levels])
        matrix = self.corner + np.diag(self._of_rest(added))
        matrix -= (self.coupling * inverse) @ self.coupling.T
        return inverse, matrix

    def solve(self, added: Floats, vector: Floats) -> Floats:
        """(G + diag(added))⁻¹·vector."""
        (inverse, matrix), own = self.reduced(added), vector[self.levels]
        rest = np.linalg.solve(matrix, self._of_rest(vector) - self.coupling @ (inverse * own))
        solved = np.empty(len(vector))
        solved[self.others] = rest[: len(self.others)]
        solved[self.levels] = inverse * (own - rest @ self.coupling)
        return solved

    def _of_rest(self, by_term: Floats) -> Floats:
        return np.append(by_term[self.others], 0.0)[: len(self.corner)]
