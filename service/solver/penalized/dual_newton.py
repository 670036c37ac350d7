"""The elastic net when more terms are active than there are rows.

With a ridge part, the coefficients follow from the residual r: b = shrink(Zᵀr, l1) / l2. The
residual minimizes a smooth, piecewise quadratic function of n variables, so Newton's method ends
on the exact solution at the cost of n×n systems, however many terms are active. This is the
semismooth Newton method; z is (n, terms) and y is (n,).
"""

import numpy as np

from service.arrays import Floats
from service.runtime.work import checkpoint
from service.solver.linalg import cholesky
from service.solver.penalty import Path, Penalty

_MAX_STEPS = 100


def dual_newton_path(
    z: Floats, y: Floats, penalty: Penalty, alphas: Floats, start: Floats, y_scale: float
) -> Path | None:
    """None if rounding defeats it, which takes a ridge part near zero."""
    terms, by_term = np.arange(z.shape[1]), np.ascontiguousarray(z.T)
    # Σ z·zᵀ / l2 over the active terms, which changes by a few terms at a time.
    kernel, active = np.zeros((len(y), len(y))), np.zeros(len(terms), dtype=bool)
    coefficients = np.empty((len(alphas), len(terms)))
    residual = earlier = y - z @ start
    for step, alpha in enumerate(alphas):
        l1, l2, b = alpha * penalty.l1, alpha * penalty.l2, coefficients[step]
        if step >= 2:  # Carry on in the direction that the residual has been moving.
            ahead = (alpha - alphas[step - 1]) / (alphas[step - 1] - alphas[step - 2])
            residual, earlier = residual + ahead * (residual - earlier), residual
        else:
            earlier = residual
        gradient = by_term @ residual
        signs = np.sign(gradient) * (penalty.pull(gradient) > l1)
        for _ in range(_MAX_STEPS):
            checkpoint()
            if len(changed := np.flatnonzero(active != (signs != 0))):
                active[changed] ^= True
                rows = by_term[changed]
                kernel += (rows.T * (np.where(active[changed], 1, -1) / penalty.l2[changed])) @ rows
            b[:] = active * (gradient - signs * l1) / l2
            factor, move = kernel.copy(), alpha * (y - b @ by_term - residual)
            cholesky.solve_shifted(factor, alpha, move)
            turn = by_term @ move
            reached = gradient + turn
            if np.array_equal(signs, np.sign(reached) * (penalty.pull(reached) > l1)):
                b += active * turn / l2
                break
            length = _line_search(
                penalty, l1, l2, gradient, turn, float(move @ move), float(move @ (residual - y))
            )
            residual, gradient = residual + length * move, gradient + length * turn
            signs = np.sign(gradient) * (penalty.pull(gradient) > l1)
            if np.isnan(move[0]):
                return None
        # Dividing by a small l2 magnified rounding; one step of refinement takes it out again.
        miss = active * (by_term @ (y - b @ by_term) - l2 * b - l1 * signs) / l2
        cholesky.solve(factor, move := alpha * (miss @ by_term))
        b += miss - active * (by_term @ move) / l2
        residual = y - b @ by_term
    gradients = (y - coefficients @ by_term) @ z
    worst, excess = penalty.violations(alphas, gradients, terms, coefficients, y_scale)
    is_exact = (excess <= 0.5).all() and not (coefficients * penalty.signs < 0).any()
    return Path(terms, coefficients, worst) if is_exact else None


def _line_search(
    penalty: Penalty, l1: Floats, l2: Floats, gradient: Floats, turn: Floats,
    curvature: float, slope: float,
) -> float:  # fmt: skip
    """The step at which the dual stops falling. Its slope is increasing and piecewise linear."""
    low, high, step = 0.0, 1.0, 1.0
    for _ in range(30):
        moved = gradient + step * turn
        excess = np.maximum(penalty.pull(moved) - l1, 0)
        value = slope + step * curvature + (np.sign(moved) * excess / l2) @ turn
        bend = curvature + ((excess > 0) * turn / l2) @ turn
        low, high = (step, high) if value <= 0 else (low, step)
        if abs(value) <= 1e-3 * step * bend or low == 1:
            break
        step -= value / bend
        if not low < step < high:
            step = (low + high) / 2
    return step
