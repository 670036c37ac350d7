"""Leave-one-out errors of ridge and least squares without refitting.

The textbook shortcut, residual / (1 − leverage), keeps the scaling of all rows, which lets each row
influence its own prediction. Here every fold has its own standard deviations: leaving row z out
turns the penalty l2 into l2·(1 − gain·z²), a small change that a Neumann series corrects for.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import types

from service.arrays import Floats, Ints
from service.runtime.kernels import VECTOR, kernel
from service.runtime.work import checkpoint

# Rows that hold more than this share of a term's variance, or of the fit, are left to a refit.
_DOMINANT = 0.5
_LEVERAGED = 0.999
# A bound on what the series leaves out, as a share of the target's spread. It is rarely near.
_SETTLED = 1e-9
# Where no row holds more than this share of a variance, the correction is so small that single
# precision gives it to within that bound.
_SLIGHT = 0.01
_TILE_ROWS = 256


class _Tile(NamedTuple):
    rows: Ints
    # Of shape (terms, rows), in single or double precision.
    z: np.ndarray
    variance_shares: np.ndarray


class LeaveOneOut:
    """z is (rows, terms) and y is (rows,), standardized and times the root of each row's share."""

    def __init__(
        self, z: Floats, y: Floats, shares: Floats, intercept: bool, rescaled: bool
    ) -> None:
        """`rescaled` says whether the penalty follows each fold's own standard deviations."""
        self._z, self._y, self._roots = z, y, np.sqrt(shares)
        # Taking a row from centred moments also moves the means, which weighs it a little more.
        self._gain = 1 / np.maximum(1 - shares, 1e-9) if intercept else np.ones_like(shares)
        held = self._gain[:, None] * z**2
        self._dominant = (held > _DOMINANT).any(axis=1) | (shares > _DOMINANT)
        held = held if rescaled else np.repeat(shares[:, None], z.shape[1], axis=1)
        held[self._dominant] = 0
        self._largest = held.max(axis=1)
        self._tiles = list(self._tiled(held))

    def textbook(self, basis: Floats, spectra: Floats) -> tuple[Floats, Floats, Floats]:
        """By fit: its coefficients, and each row's leverage and fitted value.

        `spectra` is (fits, rank), and basis·diag(spectrum)·basisᵀ inverts G + diag(l2).
        """
        along = self._z @ basis
        weights = spectra * (self._y @ along)
        return weights @ basis.T, spectra @ (along**2).T, weights @ along.T

    def corrections(self, inverses: Floats, coefficients: Floats, l2: Floats) -> Floats:
        """(2, fits, rows): what each fold's own scaling adds to the leverage and the fitted value.

        With v a row's variance shares, the series sums to (G + diag(l2·(1 − v)))⁻¹·z. It is taken
        on terms times the root of their penalty, where the inverse has a norm of at most 1.
        """
        root, y_size = np.sqrt(l2), np.sqrt(self._y @ self._y) or 1.0
        first = inverses * root[:, :, None]
        later = first * root[:, None]
        norms = np.minimum(1, np.abs(later).sum(axis=2).max(axis=1))
        exact = first, later, coefficients * root / y_size
        by_type = {
            kind: [each.astype(kind, copy=False) for each in exact]
            for kind in {tile.z.dtype for tile in self._tiles}
        }
        found = np.empty((2, len(l2), len(self._y)))
        for rows, z, shares in self._tiles:
            checkpoint()
            series = _SINGLE if z.dtype == np.float32 else _DOUBLE
            first, later, scaled = by_type[z.dtype]
            found[:, :, rows] = series(
                first, later, scaled, z, shares, norms, self._largest[rows], self._roots[rows]
            )
        found[1] *= y_size
        return found

    def errors(self, leverage: Floats, fitted: Floats) -> Floats:
        """(rows, fits): each row's residual without it, or NaN where only a refit can tell."""
        leverage = leverage * self._gain
        unsure = self._dominant | (leverage > _LEVERAGED)
        errors = self._gain / self._roots * (self._y - fitted) / np.where(unsure, 1, 1 - leverage)
        return np.where(unsure, np.nan, errors).T

    def _tiled(self, variance_shares: Floats) -> Iterator[_Tile]:
        """Rows that need equally many terms go together."""
        order = np.argsort(self._largest)
        for rows in np.array_split(order, -(-len(order) // _TILE_ROWS)):
            kind = np.float32 if self._largest[rows[-1]] <= _SLIGHT else np.float64
            z, shares = (
                each[rows].T.astype(kind, order="C") for each in (self._z, variance_shares)
            )
            yield _Tile(rows, z, shares)


def _series(
    first: np.ndarray, later: np.ndarray, coefficients: np.ndarray, z: np.ndarray,
    shares: np.ndarray, norms: Floats, largest: Floats, roots: Floats,
) -> Floats:  # fmt: skip
    n_terms, n_rows = z.shape
    found = np.zeros((2, len(first), n_rows))
    solved, term, removed = np.empty_like(z), np.empty_like(z), np.empty_like(z)
    sums, reach = np.empty((4, n_rows), z.dtype), np.empty(n_rows)
    to_leverage, to_fitted, size, fit_size = sums[0], sums[1], sums[2], sums[3]
    for fit in range(len(first)):
        last, is_first, is_settled = np.dot(first[fit], z, solved), True, False
        while not is_settled:
            sums[:] = 0
            for j in range(n_terms):
                b, own_shares, own, out = coefficients[fit, j], shares[j], last[j], removed[j]
                own_solved = solved[j]
                for i in range(n_rows):
                    out[i] = own_shares[i] * own[i]
                for i in range(n_rows):
                    to_leverage[i] += out[i] * own_solved[i]
                    to_fitted[i] += out[i] * b
                for i in range(n_rows):
                    size[i] += out[i] * own[i]
                for i in range(n_rows * is_first):
                    fit_size[i] += own_shares[i] * b * b
            # In the norm of the shares each term is at most `rate` times the last, and the
            # Cauchy-Schwarz inequality bounds what it adds.
            is_settled = True
            for i in range(n_rows):
                found[0, fit, i] += to_leverage[i]
                found[1, fit, i] += to_fitted[i]
                if is_first:
                    rate = norms[fit] * largest[i]
                    reach[i] = (
                        rate / (1 - rate) * (np.sqrt(size[i]) + np.sqrt(fit_size[i]) / roots[i])
                    )
                is_settled &= not reach[i] ** 2 * size[i] > _SETTLED**2
            if not is_settled:
                last, is_first = np.dot(later[fit], removed, term), False
    return found


_SINGLE, _DOUBLE = (
    kernel(
        *(types.Array(kind, n, "C") for n in (3, 3, 2, 2, 2)), VECTOR, VECTOR, VECTOR, fuse=True
    )(_series)
    for kind in (types.float32, types.float64)
)
