"""Ridge regression whose penalties are learned by marginal likelihood, from the Gram matrix alone.

A term's prior variance is a sum of components, each of which is a fixed pattern over its block's
terms times a learned size. A size is updated by MacKay's rule (Wood and Fasiolo 2017): it is
multiplied by what its terms explain over the degrees of freedom that they use. So a useless block
shrinks away.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.work import checkpoint
from service.solver.least_squares import invert_factor
from service.solver.penalized.active_set import active_set_path
from service.solver.penalty import Penalty
from service.solver.quadratic import block_of

# A term whose prior variance is less than this share of its noise is left at zero.
_NEGLIGIBLE = 0.08
# How many degrees of freedom draw a size towards the typical one of its kind.
_PULL = 0.5


@dataclass
class Prior:
    blocks: Ints  # (terms,)
    patterns: Floats  # (components, terms)
    sizes: Floats  # (components, blocks)
    # (blocks,): sizes are drawn towards those of the same component in blocks of the same kind.
    kinds: Ints

    @property
    def variances(self) -> Floats:
        if not self.sizes.size:
            return np.zeros(len(self.blocks))
        return np.asarray((self.patterns * self.sizes[:, self.blocks]).sum(axis=0))

    def update(self, explained: Floats, freedom: Floats) -> None:
        """Given each term's squared coefficient over its variance, and its degrees of freedom."""
        shares = self.patterns * self.sizes[:, self.blocks]
        shares /= np.maximum(shares.sum(axis=0), 1e-300)
        n_components, n_blocks = self.sizes.shape
        places = (self.blocks + n_blocks * np.arange(n_components)[:, None]).ravel()
        found, used, present = (
            np.bincount(places, (shares * each).ravel(), self.sizes.size).reshape(self.sizes.shape)
            for each in (explained, freedom, 1.0)
        )
        logs, is_kind = np.log(self.sizes), (self.kinds[:, None] == np.arange(2)).astype(float)
        means = (logs * (present > 0)) @ is_kind / np.maximum((present > 0) @ is_kind, 1)
        typical = np.where(present > 0, np.exp(means[:, self.kinds]), self.sizes)
        # The pull fades with the freedom, so that a size with none can still fall.
        pull = _PULL * np.minimum(1, used + 1e-3)
        factors = (found + pull * typical / self.sizes) / (used + pull)
        # By the plain rule a useless size falls slowly, so it takes two steps at once.
        self.sizes = np.maximum(self.sizes * factors * np.minimum(factors, 1), 1e-300)


@dataclass
class Smoothed:
    # The first is the intercept's step.
    coefficients: Floats
    dispersion: float
    freedom: float


def smooth(
    gram: Floats,
    linear: Floats,
    squares: float,
    prior: Prior,
    signs: Floats,
    dispersion: float,
    n_rows: float | None,
    rounds: int,
) -> Smoothed:
    """Minimize squares − 2·linearᵀb + bᵀ·gram·b plus the penalty, and update `prior` each round.

    The first term is the intercept. The dispersion is learned too, if `n_rows` is given.
    """
    diagonal = gram.diagonal()
    for left in range(rounds - 1, -1, -1):
        checkpoint()
        variances = prior.variances
        variances[0] = np.inf
        terms = np.flatnonzero(variances * diagonal > _NEGLIGIBLE * dispersion)
        ridge = np.maximum(dispersion / variances[terms], 1e-10 * diagonal[terms])
        matrix = block_of(gram, terms, terms)
        matrix[np.diag_indices_from(matrix)] += ridge
        signed = matrix.copy() if not left and signs[terms].any() else None
        if not invert_factor(matrix):
            raise np.linalg.LinAlgError
        b, freedom = np.zeros(len(linear)), np.zeros(len(linear))
        b[terms] = (matrix @ linear[terms]) @ matrix
        freedom[terms] = np.clip(1 - ridge * np.einsum("ij,ij->j", matrix, matrix), 0, 1)
        if n_rows is not None:
            residual = max(float(squares - b @ linear - ridge @ b[terms] ** 2), 1e-13 * squares)
            dispersion = residual / max(n_rows - float(freedom.sum()), 0.1 * n_rows) or dispersion
        if prior.sizes.size:
            prior.update(b**2 / np.maximum(variances, 1e-300), freedom)
    if signed is not None:
        b[terms] = _with_signs(signed, linear[terms], signs[terms], np.sqrt(squares))
    return Smoothed(b, dispersion, float(freedom.sum()))


def shrink_levels(
    sums: Floats, weights: Floats, variance: float, dispersion: float
) -> tuple[Floats, float, float, float]:
    """The same for one category alone, whose Gram matrix is the diagonal `weights`.

    Returns the levels' effects, their common mean, their variance and their degrees of freedom.
    """
    for _ in range(20):
        inverse = 1 / (weights + dispersion / variance)
        mean = float(inverse @ sums / (inverse @ weights))
        effects, freedom = (sums - weights * mean) * inverse, float(inverse @ weights)
        variance = max(float(effects @ effects) / freedom, 1e-9 * dispersion / weights.max())
    return effects, mean, variance, freedom


def _with_signs(matrix: Floats, linear: Floats, signs: Floats, size: float) -> Floats:
    root, zeros = matrix.diagonal() ** -0.5, np.zeros(len(linear))
    penalty = Penalty(zeros, zeros, signs, zeros + 1)
    path = active_set_path(
        matrix * root * root[:, None], linear * root, penalty, np.zeros(1), zeros, 1e4 * size
    )
    return np.asarray(path.coefficients[0] * root)
