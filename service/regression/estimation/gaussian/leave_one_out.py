"""Leave-one-out residuals from the fit on all rows, where a shortcut applies."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from service.arrays import Floats, Ints
from service.regression.estimation.fold_solver import FoldSolver
from service.regression.spec import Estimator
from service.runtime.threads import parallel_map
from service.runtime.work import claim_memory
from service.solver.leave_one_out import LeaveOneOut

# The series multiplies by an explicit inverse, whose error grows with this.
_MAX_CONDITION = 1e6
# One eigendecomposition serves every alpha if no penalty is under this share of another.
_ALIKE = 1e-2
_CHUNK_CELLS = 1 << 18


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
    claim_memory(8 * len(rows) * (6 * len(terms) + 8 * len(alphas)))
    z, y, shares = (
        scaling.standardize(rows, terms),
        scaling.response(rows),
        rows.weights / scaling.weight,
    )
    folds = LeaveOneOut(z, y, shares, scaling.intercept, penalties.standardize)
    l2, found = penalties.penalty(0.0, scaling).l2[terms], np.full((len(y), len(alphas)), np.nan)
    n_together = max(1, _CHUNK_CELLS // len(terms) ** 2)

    def score(steps: Ints, basis: Floats, spectra: Floats) -> None:
        is_sound = (spectra @ (basis**2).T).max(axis=1) <= _MAX_CONDITION
        steps, spectra = steps[is_sound], spectra[is_sound]
        coefficients, leverage, fitted = folds.textbook(basis, spectra)

        def correct(part: slice) -> None:
            inverses = (basis * spectra[part, None]) @ basis.T
            more = folds.corrections(inverses, coefficients[part], alphas[steps[part], None] * l2)
            leverage[part] += more[0]
            fitted[part] += more[1]

        if alphas[steps].any():
            parts = [slice(at, at + n_together) for at in range(0, len(steps), n_together)]
            list(parallel_map(correct, parts, len(parts) > 1))
        found[:, steps] = folds.errors(leverage, fitted)

    for each in _inverses(full, terms, l2, alphas):
        score(*each)
    return found


def _inverses(
    full: FoldSolver, terms: Ints, l2: Floats, alphas: Floats
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Of G + diag(alpha·l2), as the alphas' places, a basis that they share, and their spectra."""
    gram, steps = full.quadratic.gram_of(terms, terms), np.flatnonzero(alphas)
    if len(steps) < len(alphas):
        own = full.least_squares.whole_factor()
        factor = np.zeros((len(terms), own.shape[1]))
        factor[np.searchsorted(terms, full.least_squares.terms)] = own
        yield np.flatnonzero(alphas == 0), factor, np.ones((1, factor.shape[1]))
    if len(steps) and l2.min() > _ALIKE * l2.max():
        root = l2**-0.5
        values, vectors = np.linalg.eigh(gram * root * root[:, None])
        yield steps, vectors * root[:, None], 1 / (np.abs(values) + alphas[steps, None])
        return
    for step in steps:
        with suppress(np.linalg.LinAlgError):
            factor = np.linalg.inv(np.linalg.cholesky(gram + np.diag(alphas[step] * l2))).T
            yield np.array([step]), factor, np.ones((1, len(terms)))
