"""The elastic net when more terms are active than there are rows.

With a ridge part, the coefficients follow from the residual r: b = shrink(Zᵀr, l1) / l2. The
residual minimizes a smooth, piecewise quadratic function of n variables, so Newton's method ends
on the exact solution at the cost of n×n systems, however many terms are active.
"""

import numpy as np

from service.compiled import Floats
from service.solver.penalty import Path, Penalty
from service.work import checkpoint

_MAX_STEPS = 100


def dual_newton_path(
    z: Floats, y: Floats, penalty: Penalty, alphas: Floats, start: Floats, y_scale: float
) -> Path | None:
    """None if rounding defeats it, which takes a ridge part near zero."""
    terms = np.arange(z.shape[1])
    scaled = np.ascontiguousarray(z.T) / np.sqrt(penalty.l2)[:, None]
    # Σ z·zᵀ / l2 over the active terms, which changes by a few terms at a time.
    kernel, active = np.zeros((len(y), len(y))), np.zeros(len(terms), dtype=bool)
    residual = y - z @ start
    paths = []
    for alpha in alphas:
        checkpoint()
        l1, l2 = alpha * penalty.l1, alpha * penalty.l2
        for _ in range(_MAX_STEPS):
            gradient = residual @ z
            wanted = penalty.pull(gradient) > l1
            entering, leaving = scaled[wanted & ~active], scaled[active & ~wanted]
            kernel += entering.T @ entering - leaving.T @ leaving
            active = wanted
            system = kernel / alpha + np.eye(len(y))
            coefficients = np.where(active, (gradient - np.sign(gradient) * l1) / l2, 0)
            move = np.linalg.solve(system, y - z @ coefficients - residual)
            turn = move @ z
            signs = np.where(active, np.sign(gradient), 0)
            ahead = gradient + turn
            if np.array_equal(signs, np.where(penalty.pull(ahead) > l1, np.sign(ahead), 0)):
                coefficients += np.where(active, turn / l2, 0)
                break
            residual = residual + move * _line_search(
                penalty, l1, l2, gradient, turn, float(move @ move), float(move @ (residual - y))
            )
        # Dividing by a small l2 magnified rounding; one step of refinement takes it out again.
        miss = np.where(active, (y - z @ coefficients) @ z - l2 * coefficients - l1 * signs, 0) / l2
        coefficients += miss - np.where(active, np.linalg.solve(system, z @ miss) @ z / l2, 0)
        residual = y - z @ coefficients
        worst, excess = penalty.violations(
            np.array([alpha]), (residual @ z)[None], terms, coefficients[None], y_scale
        )
        if not excess[0] <= 0.5 or (coefficients * penalty.signs < 0).any():
            return None
        paths.append(Path(terms, coefficients[None], worst))
    return Path.joined(paths)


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
