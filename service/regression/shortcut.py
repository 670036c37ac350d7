"""When leave-one-out can be had from the fit on all rows, and having it so."""

import numpy as np

from service.compiled import Floats
from service.regression.recipe import Family
from service.regression.study import Study
from service.solver.leave_one_out import LeaveOneOut
from service.work import claim_memory, parallel_map

# The series multiplies by an explicit inverse, whose error grows with this.
_MAX_CONDITION = 1e6


def shortcut_residuals(study: Study, family: Family, alphas: Floats) -> Floats | None:
    """Held-out residuals by fold and alpha, with NaN for the folds that need a refit."""
    sample, whole, encoder = study.sample, study.whole, study.design.lens.encoder
    objective, scaling = study.objective, whole.problem.scaling
    if not sample.partition.leave_one_out:
        return None
    terms = np.flatnonzero(scaling.unit[:-1])
    if (
        not 0 < len(terms) < sample.partition.n_train - 1
        or family.l1_ratio
        or study.design.lens.gappy
        or not encoder.is_linear
        or objective.signs.any()
    ):
        return None
    frame = sample.in_memory
    rows = study.design.lens.rows(frame, frame.index(whole.span))
    claim_memory(8 * 8 * len(rows) * len(terms))
    z, y, shares = (
        scaling.standardize(rows, terms),
        scaling.response(rows),
        rows.weights / scaling.weight,
    )
    folds = LeaveOneOut(z, y, shares, scaling.intercept, objective.standardize)
    gram, l2 = whole.problem.gram_of(terms, terms), objective.penalty(0.0, scaling).l2[terms]

    def at(alpha: float) -> Floats:
        if alpha == 0:
            solution = whole.least_squares
            factor = np.zeros((len(terms), solution.factor.shape[1]))
            factor[np.searchsorted(terms, solution.terms)] = solution.factor
        else:
            try:
                factor = np.linalg.inv(np.linalg.cholesky(gram + np.diag(alpha * l2))).T
            except np.linalg.LinAlgError:
                return np.full(len(y), np.nan)
        if (factor**2).sum(axis=1).max() > _MAX_CONDITION:
            return np.full(len(y), np.nan)
        return folds.errors(factor, factor @ (whole.problem.target[terms] @ factor), alpha * l2)

    return np.column_stack(list(parallel_map(at, alphas.tolist(), z.size > 20_000)))
