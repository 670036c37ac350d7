"""Ridge for a whole grid from one eigendecomposition: terms × terms or rows × rows, the smaller."""

import numpy as np

from service.compiled import FLOAT, OUT_MATRIX, OUT_VECTOR, Floats, kernel
from service.solver import blas, cholesky
from service.solver.penalty import Path, Penalty
from service.solver.problem import GramProblem, Problem, RowsProblem
from service.work import checkpoint

# An eigendecomposition costs about as much as this many Cholesky factorizations.
_FEW_ALPHAS = 12


def ridge_path(problem: Problem, penalty: Penalty, alphas: Floats) -> Path | None:
    """None if the answer fails the optimality check, as when the scales are wildly unequal."""
    terms = np.arange(problem.n_terms)
    # With b = root·v the penalty is plain ‖v‖².
    root = 1 / np.sqrt(penalty.l2)
    if isinstance(problem, RowsProblem):
        z = problem.z * root
        if z.shape[1] <= len(z):
            coefficients = _solve_shifted(z.T @ z, alphas, root * problem.target)
        else:
            coefficients = _solve_shifted(z @ z.T, alphas, problem.y) @ z
    else:
        assert isinstance(problem, GramProblem)
        gram = problem.gram * root
        gram *= root[:, None]
        coefficients = _solve_shifted(gram, alphas, root * problem.target)
    coefficients *= root * (problem.scaling.unit[:-1] > 0)
    gradients = problem.gradients(terms, coefficients)
    residuals, excess = penalty.violations(
        alphas, gradients, terms, coefficients, problem.scaling.scale[-1]
    )
    return Path(terms, coefficients, residuals) if (excess <= 1).all() else None


def _solve_shifted(matrix: Floats, alphas: Floats, vector: Floats) -> Floats:
    """(matrix + alpha·I)⁻¹·vector, one row for each alpha."""
    if len(alphas) > _FEW_ALPHAS:
        values, vectors = np.linalg.eigh(matrix)
        return ((vector @ vectors) / (np.maximum(values, 0) + alphas[:, None])) @ vectors.T  # type: ignore[no-any-return]
    answers = np.tile(vector, (len(alphas), 1))
    for alpha, answer in zip(alphas, answers, strict=True):
        checkpoint()
        _solve_in_place(matrix.copy(), alpha, answer)
    return answers


@kernel(OUT_MATRIX, FLOAT, OUT_VECTOR)
def _solve_in_place(matrix: Floats, alpha: float, vector: Floats) -> None:
    size = len(vector)
    for i in range(size):
        matrix[i, i] += alpha
    if blas.factorize(matrix, size):
        cholesky.forward(matrix, 0, size, vector)
        cholesky.backward(matrix, size, vector)
    else:
        vector[:] = np.nan
