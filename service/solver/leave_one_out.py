"""Leave-one-out errors of ridge and least squares without refitting.

The textbook shortcut, residual / (1 − leverage), keeps the scaling of all rows, which lets each row
influence its own prediction. Here every fold has its own standard deviations: leaving row z out
turns the penalty l2 into l2·(1 − gain·z²), a small change that a Neumann series corrects for.
"""

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import INDEX, MATRIX, OUT_MATRIX, OUT_VECTOR, VECTOR, kernel
from service.runtime.work import checkpoint

# Rows that hold more than this share of a term's variance, or of the fit, are left to a refit.
_DOMINANT = 0.5
_LEVERAGED = 0.999
_SETTLED = 1e-11


class LeaveOneOut:
    """z is (rows, terms) and y is (rows,), standardized and times the root of each row's share."""

    def __init__(
        self, z: Floats, y: Floats, shares: Floats, intercept: bool, rescaled: bool
    ) -> None:
        """`rescaled` says whether the penalty follows each fold's own standard deviations."""
        self.z, self.y, self.shares = z, y, shares
        # Taking a row from centred moments also moves the means, which weighs it a little more.
        self.gain = 1 / np.maximum(1 - shares, 1e-9) if intercept else np.ones_like(shares)
        held = self.gain[:, None] * z**2
        self.dominant = (held > _DOMINANT).any(axis=1) | (shares > _DOMINANT)
        self.variance_shares = held if rescaled else np.repeat(shares[:, None], z.shape[1], axis=1)
        self.variance_shares[self.dominant] = 0

    def errors(self, factor: Floats, coefficients: Floats, l2: Floats) -> Floats:
        """Each row's residual under the fit without it, or NaN where only a refit can tell.

        factor·factorᵀ inverts G + diag(l2), and `coefficients` solves the fit on all rows.
        """
        inverse = factor @ factor.T
        solved = self.z @ inverse
        leverage, fitted = np.einsum("ij,ij->i", self.z, solved), self.z @ coefficients
        y_size = np.sqrt(self.y @ self.y) or 1.0
        rows, term = np.arange(len(self.y)), solved.copy()
        # With v the row's variance shares, the series sums to (G + diag(l2·(1 − v)))⁻¹·z.
        while l2.any() and len(rows):
            checkpoint()
            sizes = _add_term(
                term, rows, self.variance_shares, l2, solved, coefficients, fitted, leverage
            )
            going = sizes[0] + sizes[1] / y_size > _SETTLED * np.sqrt(self.shares[rows])
            rows, term = rows[going], (term if going.all() else term[going]) @ inverse
        leverage *= self.gain
        unsure = self.dominant | (leverage > _LEVERAGED)
        errors = self.gain * (self.y - fitted) / np.where(unsure, 1, 1 - leverage)
        return np.where(unsure, np.nan, errors / np.sqrt(self.shares))


@kernel(OUT_MATRIX, INDEX, MATRIX, VECTOR, MATRIX, VECTOR, OUT_VECTOR, OUT_VECTOR, reorder=True)
def _add_term(
    term: Floats, rows: Ints, variance_shares: Floats, l2: Floats, solved: Floats,
    coefficients: Floats, fitted: Floats, leverage: Floats,
) -> Floats:  # fmt: skip
    """Add the series' next term to `fitted` and `leverage`, and return its size in each.

    `term` is (len(rows), terms). It is multiplied in place by the penalty that each row removes.
    """
    sizes = np.empty((2, len(rows)))
    for at in range(len(rows)):
        i = rows[at]
        own, own_shares, own_solved = term[at], variance_shares[i], solved[i]
        to_leverage = to_fitted = bound = 0.0
        for j in range(len(l2)):
            own[j] *= own_shares[j] * l2[j]
            to_leverage += own[j] * own_solved[j]
            to_fitted += own[j] * coefficients[j]
            bound += abs(own[j] * coefficients[j])
        leverage[i] += to_leverage
        fitted[i] += to_fitted
        sizes[0, at], sizes[1, at] = abs(to_leverage), bound
    return sizes
