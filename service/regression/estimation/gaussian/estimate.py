"""Finishing a fit of squared error: refinement, and how many numbers it chose."""

from functools import partial

import numpy as np

from service.regression.estimation.estimate import Estimate, finish, with_inference
from service.regression.estimation.fold_solver import FoldSolver
from service.solver.families import GAUSSIAN
from service.solver.penalty import Path
from service.solver.refinement import Refined, refine

# Least squares is refined when that is cheap, or when a term's variance is inflated this much.
_CHEAP_CELLS, _INFLATED = 100_000, 1e3


def estimate(full: FoldSolver, alpha: float, path: Path) -> Estimate:
    if alpha:
        found = finish(full, path)
        found.model_freedom = _effective_freedom(full, path, found.scores.train.n)
        return found
    solution, refined = full.least_squares, _refined(full)
    if refined is not None:
        coefficients = (refined.high * full.scaling.scale)[None, solution.terms]
        path = Path(solution.terms, coefficients, path.kkt_residuals)
    found = finish(full, path, refined)
    squared_error = refined.squared_error if refined else None
    if squared_error is None and full.design.data.family == GAUSSIAN:
        squared_error = found.scores.train.mse * full.scaling.weight
    return with_inference(full, found, solution, squared_error)


def _refined(full: FoldSolver) -> Refined | None:
    solution, design = full.least_squares, full.design
    is_cheap = design.data.splits.n_train * design.encoder.n_terms <= _CHEAP_CELLS
    dense = solution.factor[: design.encoder.n_dense]
    is_inflated = np.einsum("ij,ij->i", dense, dense).max(initial=0.0) > _INFLATED
    if not (is_cheap or is_inflated or design.encoder.powers):
        return None
    refined = refine(solution, full.scaling, partial(design.reduce, design.training, exact=True))
    return refined if np.isfinite(refined.high + refined.low).all() else None


def _effective_freedom(full: FoldSolver, path: Path, n_rows: int) -> float:
    # For a fit that is shrunk by the factor s, b·G·b / b·c is s.
    path, quadratic = path.trimmed(), full.quadratic
    explained = float(path.coefficients[0] @ quadratic.xty[path.terms])
    gradient = quadratic.gradients(path.terms, path.coefficients)[0, path.terms]
    shrinkage = 1 - float(path.coefficients[0] @ gradient) / explained if explained > 0 else 1.0
    return float(min(len(path.terms), n_rows - 1) * min(1.0, max(0.0, shrinkage)) + 1)
