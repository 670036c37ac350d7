"""An additive fit's predictions, and the sums over rows that improve it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.arrays import Floats, Ints
from service.features.additive import Located, look_up
from service.regression.estimation.additive.basis import FunctionTables, Placer
from service.regression.estimation.predictors import RowPredictor
from service.runtime.kernels import BOOL, INDEX, INDEXES, MATRIX, OUT_MATRIX, VECTOR, kernel
from service.runtime.work import checkpoint
from service.solver.families import Family, LogGaussian
from service.solver.linalg import blas
from service.solver.rows import Rows

_TILE_CELLS = 1 << 16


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


class NewtonSums(NamedTuple):
    """With v = (the working residual, each term) and weights w·information."""

    # (1 + terms,): Σ v times the working residual.
    along_residual: Floats
    # The new terms' products with the known ones, and with each other.
    cross: Floats
    gram: Floats
    # (1 + terms, groups): Σ v in each group.
    by_group: Floats

    def merged(self, other: "NewtonSums") -> "NewtonSums":
        return NewtonSums(*map(np.add, self, other))

    def whole_gram(self, known: Floats) -> Floats:
        if not self.cross.size:
            return self.gram if len(self.gram) else known
        return np.block([[known, self.cross.T], [self.cross, self.gram]])


def newton_sums(
    fit: AdditivePredictor,
    tables: FunctionTables,
    factors: Ints,
    n_groups: int,
    n_known: int,
    rows: Rows,
    located: Located,
) -> NewtonSums:
    """The Gram matrix of the first `n_known` terms is not measured."""
    _, score, information = fit.working(rows, located)
    root, pearson = np.sqrt(rows.weights * information), score * np.sqrt(rows.weights / information)
    n_terms = factors.shape[1]
    sums = NewtonSums(
        np.zeros(1 + n_terms),
        np.zeros((n_terms - n_known, n_known)),
        np.zeros((n_terms - n_known,) * 2),
        np.zeros((1 + n_terms, n_groups)),
    )
    sums.along_residual[0] = pearson @ pearson
    if n_groups and rows.units is not None:
        groups = (rows.units % np.uint64(n_groups)).astype(np.int64)
        sums.by_group[0] = np.bincount(groups, root * pearson, n_groups)
    functions, places = np.unique(factors, return_inverse=True)
    height = max(256, _TILE_CELLS // n_terms)
    for start in range(0, len(rows), height):
        checkpoint()
        part = slice(start, start + height)
        terms = _products(tables.at(located, part, functions), places.reshape(2, -1), root[part])
        sums.along_residual[1:] += terms @ pearson[part]
        if n_known < n_terms:
            _add_gram(
                terms[:n_known], terms[n_known:], sums.cross, sums.gram, start + height >= len(rows)
            )
        if n_groups:
            _add_by_group(terms, root[part], groups[part], sums.by_group[1:])
    return sums


def level_sums(
    fit: AdditivePredictor, axis: int, size: int, rows: Rows, located: Located
) -> Floats:
    """By node, Σ w·score and Σ w·information."""
    _, *parts = fit.working(rows, located)
    return np.array([np.bincount(located.nodes[axis], rows.weights * each, size) for each in parts])


def totals(fit: AdditivePredictor, rows: Rows, located: Located) -> Floats:
    """Σ w·score and Σ w·information; for a log target, the same on the target's own scale."""
    eta, score, information = fit.working(rows, located)
    if isinstance(fit.family, LogGaussian):
        score, information = np.exp(eta) * np.expm1(score), np.exp(eta)
    return np.array([rows.weights @ score, rows.weights @ information])


@kernel(MATRIX, INDEXES, VECTOR)
def _products(functions: Floats, places: Ints, scales: Floats) -> Floats:
    found = np.empty((places.shape[1], len(scales)))
    for term in range(len(found)):
        first, second, out = functions[places[0, term]], functions[places[1, term]], found[term]
        for i in range(len(scales)):
            out[i] = first[i] * second[i] * scales[i]
    return found


@kernel(MATRIX, MATRIX, OUT_MATRIX, OUT_MATRIX, BOOL)
def _add_gram(known: Floats, new: Floats, cross: Floats, gram: Floats, is_last: bool) -> None:
    blas.add_product(new, known, True, new.shape[1], cross, 0, len(known))
    blas.add_products(new, new.shape[1], gram, True)
    blas.mirror(gram, len(gram) * is_last)


@kernel(MATRIX, VECTOR, INDEX, OUT_MATRIX)
def _add_by_group(terms: Floats, scales: Floats, groups: Ints, sums: Floats) -> None:
    for term in range(len(terms)):
        for i in range(len(groups)):
            sums[term, np.uint64(groups[i])] += terms[term, i] * scales[i]
