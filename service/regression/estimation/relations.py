"""Exact relations among the training terms.

A new row that breaks one has no prediction to trust.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from service.arrays import Mask
from service.model.model import Relations
from service.regression.estimation.fold_solver import FoldSolver

# They are sought among this many terms at most, and this many are kept.
_TERMS, _RELATIONS = 400, 50
# A term with less than this share of its variance outside the others is a combination of them.
_SPENT = 1e-11


def find_relations(full: FoldSolver, dependent: Sequence[int], kept: Mask) -> Relations | None:
    """Among the number columns, and any terms that the fit found `dependent`."""
    varying = full.varying_terms
    terms = varying[varying < len(full.design.encoder.plain)]
    terms = np.union1d(terms, dependent[: _TERMS + 1]) if len(dependent) else terms
    if not 1 < len(terms) <= min(_TERMS, full.design.data.splits.n_train - 3):
        return None
    factor, order, rank, _ = lapack.dpstrf(full.quadratic.gram_of(terms, terms), _SPENT)
    if rank == len(terms):
        return None
    order, count = order - 1, min(_RELATIONS, len(terms) - rank)
    weights = np.zeros((count, len(terms)))
    weights[:, order[:rank]] = -solve_triangular(
        factor[:rank, :rank], factor[:rank, rank : rank + count]
    ).T
    weights[np.arange(count), order[rank : rank + count]] = 1
    used = (np.abs(weights) > 1e-7).any(axis=0)
    weights *= full.scaling.inverse_scale[terms]
    places = np.cumsum(kept) - 1
    return Relations(
        places[terms[used]], weights[:, used].ravel(), places[terms[order[rank : rank + count]]]
    )
