"""Plain arrays in the forms that the solvers take."""

import numpy as np

from service.solver.moments import Moments
from service.solver.quadratic import GramQuadratic, RowsQuadratic
from service.solver.rows import Rows


def rows_of(X, y, w=None, codes=None, n_levels=0):
    n, d = X.shape
    codes = np.empty((n, 0), np.int32) if codes is None else (codes[:, None] + d).astype(np.int32)
    w = np.ones(n) if w is None else w
    return Rows(np.ascontiguousarray(X), np.arange(n), np.arange(d), codes, d + n_levels, y, w)


def quadratic_of(rows, form, intercept=True):
    floors = np.zeros(rows.n_terms + 1)
    if form == "gram":
        return GramQuadratic.of(Moments.of(rows), intercept, floors)
    return RowsQuadratic.of(rows, intercept, floors)
