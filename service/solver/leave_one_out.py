"""Leave-one-out errors of ridge and least squares without refitting.

The textbook shortcut keeps the scaling of all rows, which lets each row influence its own
prediction. Here every fold has its own standard deviations: leaving row z out turns the penalty
into alpha·(1 − k·z²), a small change that a short series corrects for exactly.
"""

import numpy as np

from service.compiled import Floats

# Rows that hold more than this share of a term's variance, or of the fit, are left to a refit.
_DOMINANT = 0.25
_LEVERAGED = 0.999
_SETTLED = 1e-12


def leave_one_out_errors(
    z: Floats,
    y: Floats,
    shares: Floats,
    intercept: bool,
    factor: Floats,
    coefficients: Floats,
    l2: Floats,
    rescaled: bool,
) -> Floats:
    """Each row's residual under the fit without it, or NaN where only a refit can tell.

    z and y are standardized over all rows and carry the roots of the rows' shares of the weight.
    factor·factorᵀ inverts G + diag(l2), and `coefficients` solves the fit on all rows. `rescaled`
    says whether the penalty follows each fold's own scaling.
    """
    # Taking a row from centred moments also moves the means, which weighs it a little more.
    gain = 1 / (1 - shares) if intercept else np.ones_like(shares)
    inverse = factor @ factor.T
    relief = l2 * (gain[:, None] * z**2 if rescaled else shares[:, None] * np.ones_like(z))
    unsure = (relief > _DOMINANT * l2).any(axis=1)
    relief[unsure] = 0
    # The terms of the series sum to (G + diag(l2 − relief))⁻¹·z.
    term = solved = z @ inverse
    leverage, fitted = np.einsum("ij,ij->i", z, solved), z @ coefficients
    while l2.any():
        pushed = relief * term
        fitted += (correction := pushed @ coefficients)
        leverage += (growth := np.einsum("ij,ij->i", pushed, solved))
        if max(np.abs(correction).max() / (np.abs(y).max() or 1), np.abs(growth).max()) < _SETTLED:
            break
        term = pushed @ inverse
    leverage *= gain
    unsure |= leverage > _LEVERAGED
    errors = gain * (y - fitted) / np.where(unsure, 1, 1 - leverage) / np.sqrt(shares)
    return np.where(unsure, np.nan, errors)
