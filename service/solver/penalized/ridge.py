"""Ridge for a whole grid: from one eigendecomposition, or by eliminating a long category."""

from contextlib import suppress
from functools import partial

import numpy as np

from service.arrays import Floats
from service.runtime.work import checkpoint
from service.solver.elimination import Elimination
from service.solver.linalg import cholesky
from service.solver.penalty import Path, Penalty
from service.solver.quadratic import EPSILON, Quadratic, RowsQuadratic

# An eigendecomposition costs about as much as this many Cholesky factorizations.
_FEW_ALPHAS = 12


def ridge_path(quadratic: Quadratic, penalty: Penalty, alphas: Floats) -> Path | None:
    """None if the answer fails the optimality check, as when the scales are wildly unequal."""
    terms, y_scale = np.arange(quadratic.n_terms), quadratic.scaling.scale[-1]
    solvers = [partial(_by_matrix, quadratic)]
    if elimination := Elimination.of(quadratic, terms):
        solvers.insert(0, partial(_by_elimination, elimination, quadratic.xty))
    for solve in solvers:
        with suppress(np.linalg.LinAlgError):
            coefficients = solve(penalty, alphas)
            coefficients *= quadratic.scaling.inverse_scale[:-1] > 0
            gradients = quadratic.gradients(terms, coefficients)
            residuals, excess = penalty.violations(alphas, gradients, terms, coefficients, y_scale)
            if (excess <= 1).all():
                return Path(terms, coefficients, residuals)
    return None


def _by_elimination(
    elimination: Elimination, xty: Floats, penalty: Penalty, alphas: Floats
) -> Floats:
    coefficients = np.empty((len(alphas), len(xty)))
    for at, alpha in enumerate(alphas):
        checkpoint()
        coefficients[at] = elimination.solve(alpha * penalty.l2, xty)
    return coefficients


def _by_matrix(quadratic: Quadratic, penalty: Penalty, alphas: Floats) -> Floats:
    terms = np.arange(quadratic.n_terms)
    # With b = root·v the penalty is plain ‖v‖².
    root, vector, back = 1 / np.sqrt(penalty.l2), quadratic.xty / np.sqrt(penalty.l2), None
    if isinstance(quadratic, RowsQuadratic):
        z = quadratic.z if (root == 1).all() else quadratic.z * root
        if z.shape[1] > len(z):
            matrix, vector, back = z @ z.T, quadratic.y, z
        else:
            matrix = z.T @ z
    else:
        matrix = quadratic.gram_of(terms, terms)
        matrix *= root
        matrix *= root[:, None]
    # Where rounding would swamp alpha, only the spectrum can tell what to leave out.
    by_factoring = len(alphas) <= _FEW_ALPHAS and alphas[-1] > 1e-9 * matrix.trace()
    solved = (_by_cholesky if by_factoring else _by_spectrum)(matrix, alphas, vector)
    coefficients = solved if back is None else solved @ back
    coefficients *= root
    return coefficients


def _by_spectrum(matrix: Floats, alphas: Floats, vector: Floats) -> Floats:
    """(matrix + alpha·I)⁻¹·vector, one row for each alpha."""
    values, vectors = np.linalg.eigh(matrix)
    # A direction that is only rounding carries nothing, however small alpha is.
    real = values > 8 * EPSILON * values[-1]
    return np.asarray((real * (vector @ vectors) / (np.abs(values) + alphas[:, None])) @ vectors.T)


def _by_cholesky(matrix: Floats, alphas: Floats, vector: Floats) -> Floats:
    answers = np.tile(vector, (len(alphas), 1))
    for alpha, answer in zip(alphas, answers, strict=True):
        checkpoint()
        cholesky.solve_shifted(matrix.copy(), alpha, answer)
    return answers
