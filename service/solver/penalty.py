"""The penalty on a standardized quadratic, and the optimality (KKT) conditions."""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.errors import NotConvergedError
from service.runtime.kernels import FLOAT, INDEX, MATRIX, VECTOR, kernel
from service.solver.quadratic import EPSILON

# The optimality conditions must hold to this share of alpha…
TOLERANCE = 2e-10
# …or to this share of the sums that make up a gradient, below which only rounding is left.
ROUNDING = 64 * EPSILON


@dataclass(slots=True)
class Penalty:
    """alpha · Σ (l1·|b| + l2/2·b²), with b held to its sign where `signs` is not 0."""

    # Each is (terms,).
    l1: Floats
    l2: Floats
    signs: Floats
    # Violations are measured against alpha times this, so that they are in the caller's terms.
    kkt_scale: Floats

    def __getitem__(self, terms: Ints) -> "Penalty":
        return Penalty(self.l1[terms], self.l2[terms], self.signs[terms], self.kkt_scale[terms])

    def pull(self, gradient: Floats) -> Floats:
        """How hard the gradient draws each coefficient away from 0, in a direction it may go."""
        if not self.signs.any():
            return np.abs(gradient)
        return np.where(self.signs == 0, np.abs(gradient), self.signs * gradient)

    def violations(
        self, alphas: Floats, gradients: Floats, terms: Ints, coefficients: Floats, y_scale: float
    ) -> tuple[Floats, Floats]:
        """For each alpha, the worst violation as a share of alpha, and of what is tolerated."""
        return _violations(
            self.l1, self.l2, self.signs, self.kkt_scale,
            alphas, gradients, terms, coefficients, y_scale,
        )  # fmt: skip


@dataclass(slots=True)
class Path:
    """Standardized coefficients, one row for each alpha, on the terms that are ever non-zero."""

    terms: Ints  # ascending
    coefficients: Floats  # (alphas, len(terms))
    kkt_residuals: Floats  # (alphas,)
    # (alphas,): the linear predictor at the terms' centre, where that is not the mean of y.
    intercepts: Floats | None = None

    @classmethod
    def empty(cls, n_alphas: int = 1, intercept: float | None = None) -> "Path":
        """With no terms."""
        intercepts = None if intercept is None else np.full(n_alphas, intercept)
        return cls(np.zeros(0, np.int64), np.zeros((n_alphas, 0)), np.zeros(n_alphas), intercepts)

    @classmethod
    def joined(cls, paths: "list[Path]") -> "Path":
        if len(paths) == 1:
            return paths[0]
        terms = np.unique(np.concatenate([path.terms for path in paths]))
        coefficients = np.vstack([path.on(terms) for path in paths])
        residuals = np.concatenate([path.kkt_residuals for path in paths])
        intercepts = [path.intercepts for path in paths if path.intercepts is not None]
        return cls(
            terms, coefficients, residuals, np.concatenate(intercepts) if intercepts else None
        )

    def __getitem__(self, steps: Ints | slice) -> "Path":
        intercepts = None if self.intercepts is None else self.intercepts[steps]
        return Path(self.terms, self.coefficients[steps], self.kkt_residuals[steps], intercepts)

    @property
    def end(self) -> "Path":
        """The last fit, which does not keep the others in memory."""
        last = self[-1:]
        last.coefficients = last.coefficients.copy()
        return last

    def on(self, terms: Ints) -> Floats:
        """The coefficients laid out on an ascending superset of the path's terms."""
        spread = np.zeros((len(self.coefficients), len(terms)))
        spread[:, np.searchsorted(terms, self.terms)] = self.coefficients
        return spread

    def trimmed(self) -> "Path":
        used = np.flatnonzero(self.coefficients.any(axis=0))
        return Path(
            self.terms[used], self.coefficients.take(used, 1), self.kkt_residuals, self.intercepts
        )


def not_converged(alpha: float) -> NotConvergedError:
    return NotConvergedError(
        "not_converged",
        f"No exact solution was reached at alpha {alpha:.3g}: the columns are too close to "
        "dependent for so small a penalty. Use a larger alpha, or fewer terms.",
    )


@kernel(lean=True)
def violation(gradient: float, coefficient: float, l1: float, l2: float, sign: float) -> float:
    """How far one coefficient is from optimal, given the gradient of the fit alone."""
    if coefficient != 0:
        return abs(gradient - l2 * coefficient - (l1 if coefficient > 0 else -l1))
    return (abs(gradient) if sign == 0 else sign * gradient) - l1


@kernel(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR, MATRIX, INDEX, MATRIX, FLOAT)
def _violations(
    l1: Floats, l2: Floats, signs: Floats, kkt_scale: Floats,
    alphas: Floats, gradients: Floats, terms: Ints, coefficients: Floats, y_scale: float,
) -> tuple[Floats, Floats]:  # fmt: skip
    of_alpha, of_tolerance = np.zeros(len(alphas)), np.zeros(len(alphas))
    full = np.zeros(len(l1))
    for step, alpha in enumerate(alphas):
        size = y_scale
        for at in range(len(terms)):
            full[terms[at]] = coefficients[step, at]
            size += abs(coefficients[step, at])
        gradient = gradients[step]
        for j in range(len(l1)):
            miss = violation(gradient[j], full[j], alpha * l1[j], alpha * l2[j], signs[j])
            if not miss <= 0:
                allowed = max(TOLERANCE * alpha * kkt_scale[j], ROUNDING * size)
                # With no penalty there is no alpha to compare with, and y's spread stands in.
                measure = alpha * kkt_scale[j] if alpha > 0 else y_scale
                if miss <= of_tolerance[step] * allowed and miss <= of_alpha[step] * measure:
                    continue
                of_tolerance[step] = max(miss / allowed, of_tolerance[step])
                of_alpha[step] = max(miss / measure, of_alpha[step])
        if not np.isfinite(size):
            of_tolerance[step] = np.inf
    return of_alpha, of_tolerance
