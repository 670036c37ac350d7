"""Taking a long category's levels out of a system in G, which leaves a small one."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.solver.quadratic import Quadratic

# A category is eliminated if it has this many levels, and this many for each other term.
_MANY_LEVELS, _LEVELS_A_TERM = 100, 4


def split_terms(exclusive: range, terms: Ints) -> tuple[Ints, Ints] | None:
    """Among these ascending terms, the places of the `exclusive` levels and those of the others.

    None unless the levels are so many that they are worth eliminating.
    """
    if len(exclusive) <= _MANY_LEVELS:
        return None
    levels = np.arange(*np.searchsorted(terms, [exclusive.start, exclusive.stop]))
    others = np.delete(np.arange(len(terms)), levels)
    is_long = len(levels) > max(_MANY_LEVELS, _LEVELS_A_TERM * len(others))
    return (levels, others) if is_long else None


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
    coupling: Floats  # (rest, levels)
    corner: Floats  # (rest, rest)

    @classmethod
    def of(cls, quadratic: Quadratic, terms: Ints) -> "Elimination | None":
        if (split := split_terms(quadratic.exclusive, terms)) is None:
            return None
        (levels, others), scaling = (terms[places] for places in split), quadratic.scaling
        u = (scaling.centre * scaling.inverse_scale)[levels]
        blocks = quadratic.gram_of(others, levels), quadratic.gram_of(others, others)
        return cls.of_blocks(*split, 1 + u**2, u if scaling.intercept else None, *blocks)

    @classmethod
    def of_blocks(
        cls, levels: Ints, others: Ints, diagonal: Floats, u: Floats | None, across: Floats,
        among: Floats,
    ) -> "Elimination":  # fmt: skip
        """`across` is G between the others and the levels, and `among` is G of the others."""
        if u is None:
            return cls(levels, others, diagonal, across, among)
        corner = np.eye(len(others) + 1)
        corner[:-1, :-1] = among
        return cls(levels, others, diagonal, np.vstack([across, u]), corner)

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
