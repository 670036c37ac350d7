"""A Cholesky factor that gains and loses terms, in the leading corner of a row-major buffer."""

import numpy as np

from service.arrays import Floats
from service.runtime.kernels import FLOAT, MATRIX, OUT_MATRIX, OUT_VECTOR, kernel
from service.solver.linalg import blas


@kernel(reorder=True, lean=True)
def dot(left: Floats, right: Floats, count: int) -> float:
    total = 0.0
    for j in range(count):
        total += left[j] * right[j]
    return total


@kernel(lean=True)
def forward(lower: Floats, start: int, stop: int, vector: Floats) -> None:
    """Carry on solving L·x = vector in place, from entry `start`."""
    for i in range(start, stop):
        vector[i] = (vector[i] - dot(lower[i], vector, i)) / lower[i, i]


@kernel(reorder=True, lean=True)
def backward(lower: Floats, size: int, vector: Floats) -> None:
    """Solve Lᵀ·x = vector in place, four rows at a time to spare loads and stores."""
    i = size - 1
    while i >= 3:
        r0, r1, r2, r3 = lower[i], lower[i - 1], lower[i - 2], lower[i - 3]
        x0 = vector[i] / r0[i]
        x1 = (vector[i - 1] - x0 * r0[i - 1]) / r1[i - 1]
        x2 = (vector[i - 2] - x0 * r0[i - 2] - x1 * r1[i - 2]) / r2[i - 2]
        x3 = (vector[i - 3] - x0 * r0[i - 3] - x1 * r1[i - 3] - x2 * r2[i - 3]) / r3[i - 3]
        vector[i], vector[i - 1], vector[i - 2], vector[i - 3] = x0, x1, x2, x3
        for j in range(i - 3):
            vector[j] -= x0 * r0[j] + x1 * r1[j] + x2 * r2[j] + x3 * r3[j]
        i -= 4
    while i >= 0:
        vector[i] /= lower[i, i]
        for j in range(i):
            vector[j] -= vector[i] * lower[i, j]
        i -= 1


@kernel(reorder=True, lean=True)
def remove(lower: Floats, size: int, position: int, solved: Floats, turns: Floats) -> None:
    """Take one term out. Each row of `solved` is some L⁻¹·v, and is kept so."""
    cosines, sines = turns[0], turns[1]
    for i in range(position, size - 1):
        old, new = lower[i + 1], lower[i]
        for j in range(position):
            new[j] = old[j]
        # The row has one entry too many; rotations carry it along to the diagonal.
        carried = _rotate(old, new, position, i, cosines, sines)
        new[i] = np.sqrt(carried * carried + old[i + 1] * old[i + 1])
        cosines[i], sines[i] = carried / new[i], old[i + 1] / new[i]
    for at in range(len(solved)):
        _rotate(solved[at], solved[at], position, size - 1, cosines, sines)


@kernel(reorder=True, lean=True)
def _rotate(
    old: Floats, new: Floats, start: int, stop: int, cosines: Floats, sines: Floats
) -> float:
    carried = old[start]
    for j in range(np.uint64(start), np.uint64(stop)):
        following = old[j + np.uint64(1)]
        new[j] = cosines[j] * carried + sines[j] * following
        carried = cosines[j] * following - sines[j] * carried
    return float(carried)


@kernel(MATRIX, OUT_VECTOR)
def solve(lower: Floats, vector: Floats) -> None:
    """Solve L·Lᵀ·x = vector in place."""
    forward(lower, 0, len(vector), vector)
    backward(lower, len(vector), vector)


@kernel(OUT_MATRIX, FLOAT, OUT_VECTOR)
def solve_shifted(matrix: Floats, shift: float, vector: Floats) -> None:
    """Solve (matrix + shift·I)·x = vector in place, leaving the factor in `matrix`; NaN if none."""
    for i in range(len(vector)):
        matrix[i, i] += shift
    if blas.factorize(matrix, len(vector)):
        solve(matrix, vector)
    else:
        vector[:] = np.nan
