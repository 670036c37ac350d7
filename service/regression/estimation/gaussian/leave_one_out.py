"""Leave-one-out residuals from the fit on all rows, where a shortcut applies."""

import numpy as np

from service.arrays import Floats
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.spec import Estimator
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.solver.leave_one_out import LeaveOneOut

# The series multiplies by an explicit inverse, whose error grows with this.
_MAX_CONDITION = 1e6


def shortcut_residuals(full: FoldSolver, estimator: Estimator, alphas: Floats) -> Floats | None:
    """Of shape (rows, alphas), with NaN for rows that need a refit; None if they all do."""
    design, penalties, scaling = full.design, full.penalties, full.scaling
    data, encoder = design.data, design.encoder
    if not data.splits.leave_one_out:
        return None
    terms = np.flatnonzero(scaling.inverse_scale[:-1])
    if (
        not 0 < len(terms) < data.splits.n_train - 1
        or estimator.l1_ratio
        or len(encoder.gaps)
        or not encoder.is_linear
        or penalties.signs.any()
    ):
        return None
    rows = data.in_memory.rows_in(design.training, encoder)
    claim_memory(8 * 8 * len(rows) * len(terms))
    z, y, shares = (
        scaling.standardize(rows, terms),
        scaling.response(rows),
        rows.weights / scaling.weight,
    )
    folds = LeaveOneOut(z, y, shares, scaling.intercept, penalties.standardize)
    gram, l2 = full.quadratic.gram_of(terms, terms), penalties.penalty(0.0, scaling).l2[terms]

    def at(alpha: float) -> Floats:
        if alpha == 0:
            solution = full.least_squares
            factor = np.zeros((len(terms), solution.factor.shape[1]))
            factor[np.searchsorted(terms, solution.terms)] = solution.factor
        else:
            try:
                factor = np.linalg.inv(np.linalg.cholesky(gram + np.diag(alpha * l2))).T
            except np.linalg.LinAlgError:
                return np.full(len(y), np.nan)
        if (factor**2).sum(axis=1).max() > _MAX_CONDITION:
            return np.full(len(y), np.nan)
        return folds.errors(factor, factor @ (full.quadratic.xty[terms] @ factor), alpha * l2)

    return np.column_stack(list(parallel_map(at, alphas.tolist(), z.size > 20_000)))
