"""Whether errors are of the sizes that the model assumes. Both tests are made on the subsample."""

import numpy as np
from scipy.special import ndtri

from service.arrays import Codes, Floats, Ints
from service.regression.estimation.predictors import LinearPredictor, RowPredictor
from service.runtime.kernels import CODES, INDEX, MATRIX, VECTOR, kernel
from service.solver.families import Poisson
from service.solver.rows import Rows

# How often either test may speak up when nothing is amiss.
_BY_CHANCE = 0.01
_FEWEST_ROWS = 30
# With many columns, fewer rows are tested.
_CELLS = 250_000


def differ_in_size(predictor: LinearPredictor, rows: Rows, weights_count: bool) -> bool:
    """Glejser's test, along each term, the fit, the weight, and their squares."""
    if (step := min(len(rows) // 1_000, len(rows) * len(rows.columns) // _CELLS)) > 1:
        rows = rows[np.arange(0, len(rows), step)]
    family, eta = predictor.family, predictor.linear(rows)
    counts = rows.weights if weights_count else np.ones(len(rows))
    sizes = np.abs(family.derivatives(rows.target, eta)[0]) / np.sqrt(family.information(eta))
    if counts.sum() < _FEWEST_ROWS or not sizes.max() > 1e-10 * np.abs(eta).max():
        return False  # Too few to tell, or only rounding is left.
    share, n_tests = _largest_share(
        rows.matrix, rows.index, rows.columns, rows.codes, predictor.centre[:-1], eta, sizes,
        rows.weights / counts, counts,
    )  # fmt: skip
    return bool(share * counts.sum() > ndtri(_BY_CHANCE / 2 / max(1, n_tests)) ** 2)


def is_overdispersed(predictor: RowPredictor, rows: Rows, weights_count: bool) -> bool:
    """The score test of Dean and Lawless (1989), for counts that vary more than Poisson's."""
    if not isinstance(predictor.family, Poisson):
        return False
    mean, counts = predictor.means(rows), rows.weights if weights_count else np.ones(len(rows))
    # Rows count alike in this form of it, so that the largest means do not decide alone.
    excess, variance = ((rows.y - mean) ** 2 - rows.y) / (1 + mean), 2 * (mean / (1 + mean)) ** 2
    return bool(counts @ excess > -ndtri(_BY_CHANCE) * np.sqrt(counts @ variance))


@kernel(MATRIX, INDEX, INDEX, CODES, VECTOR, VECTOR, VECTOR, reorder=True)
def _explained(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, centre: Floats, sizes: Floats,
    counts: Floats,
) -> Floats:  # fmt: skip
    """How much of the centred `sizes` each term explains, and then each dense term's square."""
    p, total = len(columns), counts.sum()
    # By term and then by square: Σ w·x, Σ w·x² and Σ w·x·size.
    sums = np.zeros(len(centre) + p)
    squares, along = sums.copy(), sums.copy()
    x = np.empty(p)
    for i in range(len(index)):
        row, w, size = matrix[index[i]], counts[i], sizes[i]
        for j in range(p):
            x[j] = row[np.uint64(columns[j])] - centre[j]
        for power in range(2):
            first = power * len(centre)
            for j in range(p):
                at = np.uint64(first + j)
                sums[at] += w * x[j]
                along[at] += w * size * x[j]
                x[j] *= x[j]
                squares[at] += w * x[j]
        for k in range(codes.shape[1]):
            code = codes[i, k]
            if code >= 0:
                sums[code] += w
                squares[code] += w
                along[code] += w * size
    spread = squares - sums**2 / total
    return np.where(spread > 1e-9 * squares, along**2 / spread, 0.0)


@kernel(MATRIX, INDEX, INDEX, CODES, VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def _largest_share(
    matrix: Floats, index: Ints, columns: Ints, codes: Codes, centre: Floats, eta: Floats,
    errors: Floats, precisions: Floats, counts: Floats,
) -> tuple[float, int]:  # fmt: skip
    """Of the variance in the errors' sizes, the most that one test explains; and how many ran."""
    sizes = errors * np.sqrt(precisions / precisions.max())
    sizes /= sizes.max()
    sizes -= (counts * sizes).sum() / counts.sum()
    others = np.empty((len(eta), 2))
    for i in range(len(eta)):
        others[i, 0], others[i, 1] = eta[i], np.log(precisions[i])
    means = np.array([others[:, 0].mean(), others[:, 1].mean()])
    no_codes = np.empty((len(eta), 0), np.int32)
    of_terms = _explained(matrix, index, columns, codes, centre, sizes, counts)
    rest = _explained(others, np.arange(len(eta)), np.arange(2), no_codes, means, sizes, counts)
    found = np.concatenate((of_terms, rest))
    return found.max() / (counts * sizes**2).sum(), (found != 0).sum()
