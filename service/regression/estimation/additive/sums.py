"""An additive fit's predictions, and the sums over rows that improve it."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.features.additive import Located, look_up
from service.regression.estimation.additive.basis import FunctionTables, Placer
from service.regression.estimation.predictors import RowPredictor
from service.runtime.kernels import INDEXES, MATRIX, VECTOR, kernel
from service.runtime.work import checkpoint
from service.solver.families import Family, Gaussian
from service.solver.rows import Rows

_TILE_CELLS = 1 << 18


@dataclass
class AdditivePredictor(RowPredictor):
    family: Family
    place: Placer
    layout: Ints
    values: Floats
    constant: float
    log_factor: float = 0.0
    # A residual counts as at most this large, in units of the family's own spread.
    limit: float = np.inf

    def linear(self, rows: Rows, located: Located | None = None) -> Floats:
        eta: Floats = (
            look_up(located or self.place(rows), self.layout, self.values)[0] + self.constant
        )
        return eta if rows.offsets is None else eta + rows.offsets

    def working(self, rows: Rows, located: Located) -> tuple[Floats, Floats, Floats]:
        """The linear predictor, the limited scores, and the information."""
        eta = self.family.bounded(self.linear(rows, located))
        information = np.maximum(self.family.information(eta), 1e-300)
        reach = self.limit * np.sqrt(information)
        return eta, self.family.derivatives(rows.target, eta)[0].clip(-reach, reach), information


def newton_sums(
    fit: AdditivePredictor,
    tables: FunctionTables,
    factors: Ints,
    with_gram: bool,
    rows: Rows,
    located: Located,
) -> tuple[Floats, Floats]:
    """The deviance, Pearson's statistic and each term's Σ w·score·term; and Σ w·information·term·term."""
    eta, score, information = fit.working(rows, located)
    sums, n_terms = np.zeros(2 + factors.shape[1]), factors.shape[1]
    if not isinstance(fit.family, Gaussian):
        sums[0] = rows.weights @ fit.family.deviance(rows.target, eta)
    root = np.sqrt(rows.weights * information)
    pearson = score * np.sqrt(rows.weights / information)
    sums[1], gram = pearson @ pearson, np.zeros((n_terms, n_terms) if with_gram else (0, 0))
    functions, places = np.unique(factors, return_inverse=True)
    height = max(512, _TILE_CELLS // n_terms)
    for start in range(0, len(rows), height):
        checkpoint()
        part = slice(start, start + height)
        terms = _products(tables.at(located, part, functions), places.reshape(2, -1), root[part])
        sums[2:] += terms @ pearson[part]
        if with_gram:
            gram += terms @ terms.T
    return sums, gram


def level_sums(
    fit: AdditivePredictor, axis: int, size: int, rows: Rows, located: Located
) -> Floats:
    """By node, Σ w·score and Σ w·information."""
    _, *parts = fit.working(rows, located)
    return np.array([np.bincount(located.nodes[axis], rows.weights * each, size) for each in parts])


def log_totals(fit: AdditivePredictor, rows: Rows, located: Located) -> Floats:
    """For a log target, the sums of the targets and of exp(fit), with wild residuals limited."""
    eta, score, _ = fit.working(rows, located)
    return np.exp([eta + score, eta]) @ rows.weights


@kernel(MATRIX, INDEXES, VECTOR)
def _products(functions: Floats, places: Ints, scales: Floats) -> Floats:
    found = np.empty((places.shape[1], len(scales)))
    for term in range(len(found)):
        first, second, out = functions[places[0, term]], functions[places[1, term]], found[term]
        for i in range(len(scales)):
            out[i] = first[i] * second[i] * scales[i]
    return found
