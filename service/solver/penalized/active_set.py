"""The elastic net on a Gram matrix, solved exactly by an active-set method.

Given which coefficients are non-zero and their signs, the solution is one linear solve. So: solve,
walk towards that answer until a coefficient would change sign, drop it and solve again; then admit
the terms whose gradient beats their penalty. Every round lowers the objective, so it ends, and it
ends on the solution itself. This is the method of Osborne, Presnell and Turlach (2000), with the
Cholesky factor updated as terms come and go.
"""

from typing import NamedTuple

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import BOOL, FLOAT, MATRIX, OUT_MATRIX, VECTOR, kernel
from service.runtime.work import checkpoint
from service.solver.linalg import blas, cholesky
from service.solver.penalty import ROUNDING, TOLERANCE, Path, Penalty, not_converged, violation

# A term with less than this share of its variance outside the active terms depends on them.
_DEPENDENT = 1e-9
# The least pivot. Raising one to it turns the next solve into an exchange of dependent terms.
_LEAST_PIVOT = 1e-15
# The kernel aims this far inside the tolerance, so that an independent check agrees.
_MARGIN = 1 / 32
# Alphas times terms³: a few tenths of a second at worst.
_STRETCH_WORK = 2 * 10**10


class _State(NamedTuple):
    gram: Floats
    xty: Floats
    l1: Floats
    l2: Floats
    allowed_signs: Floats
    coefficients: Floats
    # The active terms in the factor's order, and by term its sign: 0 where it is not active.
    active: Ints
    signs: Floats
    lower: Floats
    # L⁻¹·c and L⁻¹·(l1·signs), so that each solve is one back substitution.
    solved: Floats
    scratch: Floats


def active_set_path(
    gram: Floats, xty: Floats, penalty: Penalty, alphas: Floats, start: Floats, y_scale: float
) -> Path:
    """`xty` and `start` are (terms,).

    Or each alpha has a quadratic of its own: a row of `start`, with the gradient there in `xty`.
    """
    size, has_own = len(gram), xty.ndim == 2
    coefficients = start.copy() if has_own else np.empty((len(alphas), size))
    lower, residuals = np.empty((size, size)), np.empty(len(alphas))
    # A kernel cannot be stopped, so a long path is taken in stretches.
    stretch = max(10, _STRETCH_WORK // (1 + size**3))
    for first in range(0, len(alphas), stretch):
        checkpoint()
        steps = slice(first, first + stretch)
        begin = start[first].copy() if has_own else coefficients[first - 1] if first else start
        residuals[steps], solved = _descend(
            gram, xty[steps] if has_own else xty[None], has_own, penalty.l1, penalty.l2,
            penalty.signs, penalty.kkt_scale, alphas[steps], begin, y_scale, lower,
            coefficients[steps],
        )  # fmt: skip
        if solved < len(alphas[steps]):
            raise not_converged(alphas[first + solved])
    return Path(np.arange(size), coefficients, residuals)


@kernel(lean=True)
def _ridge(state: _State, term: int, alpha: float) -> float:
    """A term's ridge penalty, raised to the least that survives rounding in the factor."""
    return float(max(alpha * state.l2[term], ROUNDING / 4)) if state.l2[term] > 0 else 0.0


@kernel()
def _refactor(state: _State, size: int, alpha: float) -> int:
    """Factor the active terms afresh. If they have become dependent, start again from none."""
    active, lower = state.active, state.lower
    for i in range(size):
        term = active[i]
        row, out = state.gram[term], lower[i]
        for j in range(i + 1):
            out[j] = row[np.uint64(active[j])]
        out[i] += _ridge(state, term, alpha)
        state.solved[0, i] = state.xty[term]
        state.solved[1, i] = state.l1[term] * state.signs[term]
    if not blas.factorize(lower, size):
        state.coefficients[:] = 0.0
        state.signs[:] = 0.0
        return 0
    cholesky.forward(lower, 0, size, state.solved[0])
    cholesky.forward(lower, 0, size, state.solved[1])
    return size


@kernel(lean=True)
def _replace_xty(state: _State, size: int, xty: Floats) -> None:
    for j in range(len(xty)):
        state.xty[j] = xty[j]
    for i in range(size):
        state.solved[0, i] = xty[state.active[i]]
    cholesky.forward(state.lower, 0, size, state.solved[0])


@kernel(lean=True)
def _admit(
    state: _State, size: int, alpha: float, terms: Ints, gradient: Floats, may_exchange: bool
) -> int:
    """Append terms to the factor. One that depends on the active ones may only enter alone."""
    active, lower, solved = state.active, state.lower, state.solved
    known = size
    for at in range(len(terms)):
        row, out = state.gram[terms[at]], lower[known + at]
        for j in range(known):
            out[j] = row[np.uint64(active[j])]
    together = len(terms) > 3 and known > 48
    if together:
        blas.solve_rows_below(lower, known, len(terms))
    for at in range(len(terms)):
        term = terms[at]
        out = lower[size]
        if size < known + at:
            for j in range(known):
                out[j] = lower[known + at, j]
        for j in range(known, size):
            out[j] = state.gram[term, active[j]]
        cholesky.forward(lower, known if together else 0, size, out)
        ridge = _ridge(state, term, alpha)
        diagonal = state.gram[term, term] + ridge
        pivot = diagonal - cholesky.dot(out, out, size)
        # A ridge part keeps every pivot above itself, unless rounding has swamped it.
        dependent = pivot <= _DEPENDENT * diagonal and not _LEAST_PIVOT < ridge / 2 < pivot
        if dependent and not (may_exchange and at == 0):
            continue
        out[size] = np.sqrt(max(pivot, _LEAST_PIVOT))
        active[size] = term
        state.signs[term] = 1.0 if gradient[term] > 0 else -1.0
        solved[0, size] = state.xty[term]
        solved[1, size] = state.l1[term] * state.signs[term]
        cholesky.forward(lower, size, size + 1, solved[0])
        cholesky.forward(lower, size, size + 1, solved[1])
        size += 1
        if dependent:
            break
    return size


@kernel(lean=True)
def _settle(state: _State, size: int, alpha: float, factored_at: float) -> tuple[int, int]:
    """Reach the best point on the active terms that keeps their signs, dropping as needed.

    Returns the new size, and how many extra solves an outdated factor cost.
    """
    active, signs, coefficients = state.active, state.signs, state.coefficients
    goal, extra = state.scratch[2], 0
    while True:
        for i in range(size):
            goal[i] = state.solved[0, i] - alpha * state.solved[1, i]
        cholesky.backward(state.lower, size, goal)
        if factored_at > alpha:
            extra += _correct(state, size, factored_at - alpha, goal)
        step, blocking = 1.0, -1
        for i in range(size):
            term = active[i]
            if goal[i] * signs[term] < 0 and _keeps_sign(state, term, alpha):
                reach = coefficients[term] / (coefficients[term] - goal[i])
                if reach <= step:
                    step, blocking = reach, i
        if blocking < 0:
            for i in range(size):
                coefficients[active[i]] = goal[i]
            return size, extra
        for i in range(size - 1, -1, -1):
            term = active[i]
            coefficients[term] += step * (goal[i] - coefficients[term])
            leaves = goal[i] * signs[term] < 0 and coefficients[term] * signs[term] <= 0
            if i == blocking or (leaves and _keeps_sign(state, term, alpha)):
                coefficients[term] = signs[term] = 0.0
                cholesky.remove(state.lower, size, i, state.solved, state.scratch)
                size -= 1
                for j in range(i, size):
                    active[j] = active[j + 1]


@kernel(lean=True)
def _correct(state: _State, size: int, surplus: float, goal: Floats) -> int:
    """Correct `goal` for a factor made at a larger alpha; return the Neumann series' length."""
    term, largest = state.scratch[0], 0.0
    for i in range(size):
        term[i], largest = goal[i], max(largest, abs(goal[i]))
    for count in range(1, 60):
        for i in range(size):
            term[i] *= surplus * state.l2[state.active[i]]
        cholesky.forward(state.lower, 0, size, term)
        cholesky.backward(state.lower, size, term)
        left = 0.0
        for i in range(size):
            goal[i] += term[i]
            left = max(left, abs(term[i]) * surplus * state.l2[state.active[i]])
        if left <= ROUNDING * _MARGIN * largest:
            return count
    return 60


@kernel(lean=True)
def _keeps_sign(state: _State, term: int, alpha: float) -> bool:
    return bool(alpha * state.l1[term] > 0 or state.allowed_signs[term] != 0)


@kernel(reorder=True, lean=True)
def _fill_gradient(state: _State, size: int, gradient: Floats) -> float:
    """Write c − G·b, and return ‖b‖₁."""
    gram, active, coefficients = state.gram, state.active, state.coefficients
    for j in range(len(gradient)):
        gradient[j] = state.xty[j]
    whole = size - size % 4
    for i in range(0, whole, 4):
        t0, t1, t2, t3 = active[i], active[i + 1], active[i + 2], active[i + 3]
        b0, b1, b2, b3 = coefficients[t0], coefficients[t1], coefficients[t2], coefficients[t3]
        for j in range(len(gradient)):
            gradient[j] -= b0 * gram[t0, j] + b1 * gram[t1, j] + b2 * gram[t2, j] + b3 * gram[t3, j]
    for i in range(whole, size):
        term = active[i]
        value = coefficients[term]
        for j in range(len(gradient)):
            gradient[j] -= value * gram[term, j]
    norm = 0.0
    for j in range(len(gradient)):
        norm += abs(coefficients[j])
    return norm


@kernel(lean=True)
def _entrants(
    state: _State, alpha: float, gradient: Floats, kkt_scale: Floats, floor: float, found: Ints
) -> tuple[int, float, float]:
    """List inactive violators, worst first, and return their count.

    Also the worst violation among active terms as a share of what is tolerated, and the worst of
    all as a share of the kkt_scale.
    """
    misses = state.scratch[2]
    count, drift, worst = 0, 0.0, 0.0
    for j in range(len(gradient)):
        miss = violation(
            gradient[j], state.coefficients[j], alpha * state.l1[j], alpha * state.l2[j],
            state.allowed_signs[j],
        )  # fmt: skip
        if miss <= 0:
            continue
        if miss > worst * kkt_scale[j]:
            worst = miss / kkt_scale[j]
        allowed = max(TOLERANCE * alpha * kkt_scale[j], floor)
        if miss <= _MARGIN * allowed:
            continue
        if state.signs[j] != 0:
            drift = max(drift, miss / allowed)
            continue
        at = count
        while at > 0 and misses[at - 1] < miss:
            misses[at], found[at] = misses[at - 1], found[at - 1]
            at -= 1
        misses[at], found[at] = miss, j
        count += 1
    return count, drift, worst


@kernel(
    MATRIX,
    MATRIX,
    BOOL,
    VECTOR,
    VECTOR,
    VECTOR,
    VECTOR,
    VECTOR,
    VECTOR,
    FLOAT,
    OUT_MATRIX,
    OUT_MATRIX,
)
def _descend(
    gram: Floats, given: Floats, has_own: bool, l1: Floats, l2: Floats, allowed_signs: Floats,
    kkt_scale: Floats, alphas: Floats, start: Floats, y_scale: float, lower: Floats, path: Floats,
) -> tuple[Floats, int]:  # fmt: skip
    """Fill `path`; return each alpha's worst violation, and how many alphas were solved.

    Where each alpha has its own quadratic, `path` comes holding the points of the `given`
    gradients.
    """
    d, xty = len(gram), given.copy()
    if has_own:
        blas.add_product(path, gram, False, d, xty, 0, d)
    state = _State(
        gram, xty[0].copy(), l1, l2, allowed_signs, start.copy(), np.empty(d, np.int64),
        np.sign(start), lower, np.empty((2, d)), np.empty((3, d)),
    )  # fmt: skip
    size = 0
    for j in range(d):
        if start[j] != 0:
            state.active[size] = j
            size += 1
    gradient, earlier, found = np.zeros(d), np.zeros(d), np.empty(d, np.int64)
    residuals = np.zeros(len(alphas))
    has_ridge, factored_at, extra = l2.any(), 0.0, 0
    for step in range(len(alphas)):
        alpha = alphas[step]
        is_new = step > 0 and has_own
        if is_new:
            _replace_xty(state, size, xty[step])
        # The ridge part changes with alpha. A large factor is cheaper to correct for a while.
        is_outdated = (
            size < 150 or extra > size // 40 or not 0.5 * factored_at <= alpha <= factored_at
        )
        if step == 0 or (has_ridge and is_outdated):
            size = _refactor(state, size, alpha)
        if step == 0 or not has_ridge or is_outdated:
            factored_at = alpha
        extra = 0
        if is_new:
            count = 0
            for j in range(d):
                if path[step, j] != 0 and state.signs[j] == 0:
                    earlier[j], found[count] = path[step, j], j
                    count += 1
            size = _admit(state, size, factored_at, found[:count], earlier, False)
        elif step >= 2 and alphas[step - 2] > alphas[step - 1]:
            # Between events the gradient is linear in alpha, which foretells most entries.
            ahead = (alphas[step - 1] - alpha) / (alphas[step - 2] - alphas[step - 1])
            for j in range(d):
                earlier[j] = gradient[j] + ahead * (gradient[j] - earlier[j])
            count = _entrants(state, alpha, earlier, kkt_scale, ROUNDING * y_scale, found)[0]
            if count:
                size = _admit(
                    state, size, factored_at, found[: min(count, 16 + size // 4)], earlier, False
                )
        for j in range(d):
            earlier[j] = gradient[j]
        refreshed, done = False, False
        for rounds in range(200 + 20 * d):
            size, spent = _settle(state, size, alpha, factored_at)
            extra += spent
            floor = ROUNDING * (y_scale + _fill_gradient(state, size, gradient))
            # Terms at the edge of rounding can enter and leave for ever; let them rest.
            patience = 1.0 if rounds < 100 + 2 * d else 0.5 / _MARGIN
            count, drift, worst = _entrants(
                state, alpha, gradient, kkt_scale, floor * patience, found
            )
            if drift > 0.5 and not refreshed:
                size, refreshed, factored_at = _refactor(state, size, alpha), True, alpha
            elif count:
                size = _admit(
                    state, size, factored_at, found[: min(count, 16 + size // 4)], gradient, True
                )
                refreshed = False
            else:
                done = drift <= 1 and np.isfinite(floor)
                break
        if not done:
            return residuals, step
        residuals[step] = worst / alpha if alpha > 0 else worst / max(y_scale, 1e-300)
        for j in range(d):
            path[step, j] = state.coefficients[j]
    return residuals, len(alphas)
