"""Ridge regression whose penalties are learned by marginal likelihood, from the Gram matrix alone.

A term's prior variance is a sum of components, each of which is a fixed pattern over its block's
terms times a learned size. A size is updated by MacKay's rule (Wood and Fasiolo 2017): it is
multiplied by what its terms explain over the degrees of freedom that they use. So a useless block
shrinks away.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import INDEX, MATRIX, OUT_MATRIX, OUT_VECTOR, VECTOR, kernel
from service.runtime.work import checkpoint
from service.solver.linalg import blas, cholesky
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
        return _variances(self.blocks, self.patterns, self.sizes)

    def update(self, explained: Floats, freedom: Floats) -> None:
        """Given each term's squared coefficient over its variance, and its degrees of freedom."""
        self.sizes = _updated(
            self.blocks, self.patterns, self.sizes, self.kinds, explained, freedom
        )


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
    for _ in range(rounds):
        checkpoint()
        variances = prior.variances
        variances[0] = np.inf
        terms = np.flatnonzero(variances * diagonal > _NEGLIGIBLE * dispersion)
        ridge = np.maximum(dispersion / variances[terms], 1e-10 * diagonal[terms])
        b, freedom = np.zeros((2, len(linear)))
        if not _solve(block_of(gram, terms, terms), ridge, terms, linear, b, freedom):
            raise np.linalg.LinAlgError
        if n_rows is not None:
            residual = max(float(squares - b @ linear - ridge @ b[terms] ** 2), 1e-13 * squares)
            dispersion = residual / max(n_rows - float(freedom.sum()), 0.1 * n_rows) or dispersion
        if prior.sizes.size:
            prior.update(b**2 / np.maximum(variances, 1e-300), freedom)
    if signs[terms].any():
        matrix = block_of(gram, terms, terms) + np.diag(ridge)
        b[terms] = _with_signs(matrix, linear[terms], signs[terms], np.sqrt(squares))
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


@kernel(OUT_MATRIX, VECTOR, INDEX, VECTOR, OUT_VECTOR, OUT_VECTOR, reorder=True)
def _solve(
    matrix: Floats, ridge: Floats, terms: Ints, linear: Floats, b: Floats, freedom: Floats
) -> bool:
    """Fill in these terms' coefficients and degrees of freedom. `matrix` is their Gram matrix."""
    size = len(terms)
    for i in range(size):
        matrix[i, i] += ridge[i]
    if not blas.factorize(matrix, size):
        return False
    solved, spread = linear[terms], np.zeros(size)
    cholesky.solve(matrix, solved)
    blas.invert(matrix)
    for i in range(size):
        row = matrix[i]
        for j in range(i + 1):
            spread[j] += row[j] * row[j]
    for i, term in enumerate(terms):
        b[term], freedom[term] = solved[i], min(max(1 - ridge[i] * spread[i], 0.0), 1.0)
    return True


@kernel(INDEX, MATRIX, MATRIX, brief=True)
def _variances(blocks: Ints, patterns: Floats, sizes: Floats) -> Floats:
    variances = np.zeros(len(blocks))
    for component in range(len(sizes)):
        for term, block in enumerate(blocks):
            variances[term] += patterns[component, term] * sizes[component, block]
    return variances


@kernel(INDEX, MATRIX, MATRIX, INDEX, VECTOR, VECTOR, brief=True)
def _updated(
    blocks: Ints, patterns: Floats, sizes: Floats, kinds: Ints, explained: Floats, freedom: Floats
) -> Floats:
    variances, new = _variances(blocks, patterns, sizes), np.empty(sizes.shape)
    for component in range(len(sizes)):
        own, found, used = sizes[component], np.zeros(len(kinds)), np.zeros(len(kinds))
        is_present = np.zeros(len(kinds), np.bool_)
        for term, block in enumerate(blocks):
            share = patterns[component, term] * own[block] / max(variances[term], 1e-300)
            found[block] += share * explained[term]
            used[block] += share * freedom[term]
            is_present[block] |= share > 0
        logs, counts = np.zeros(2), np.zeros(2)
        for block, kind in enumerate(kinds):
            if is_present[block]:
                logs[kind] += np.log(own[block])
                counts[kind] += 1
        for block, kind in enumerate(kinds):
            typical = np.exp(logs[kind] / counts[kind]) if is_present[block] else own[block]
            # The pull fades with the freedom, so that a size with none can still fall.
            pull = _PULL * min(1.0, used[block] + 1e-3)
            factor = (found[block] + pull * typical / own[block]) / (used[block] + pull)
            # By the plain rule a useless size falls slowly, so it takes two steps at once.
            new[component, block] = max(own[block] * factor * min(factor, 1.0), 1e-300)
    return new
