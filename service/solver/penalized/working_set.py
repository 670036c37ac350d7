"""The elastic net on many terms: solve on the few that may matter, then check against them all.

Terms are screened by their gradients, much as the strong rules of Tibshirani et al. (2012) do.
"""

import numpy as np

from service.arrays import Floats, Ints
from service.errors import TooLargeError
from service.limits import MAX_SQUARE
from service.runtime.work import checkpoint
from service.solver.penalized.active_set import active_set_path
from service.solver.penalized.dual_newton import dual_newton_path
from service.solver.penalty import Path, Penalty, not_converged
from service.solver.quadratic import Quadratic, RowsQuadratic

# One round covers alphas down to this share of its first, and checks them with one product.
_STRIDE = 0.7
# A term joins the working set when its pull is expected to reach this share of its penalty.
_NEAR = 0.8
# The dual method divides by the ridge part, so it needs at least this much.
_LEAST_RIDGE = 1e-10


def working_set_path(quadratic: Quadratic, penalty: Penalty, alphas: Floats, start: Floats) -> Path:
    y_scale = quadratic.scaling.scale[-1]
    coefficients = start.copy()
    support = np.flatnonzero(start)
    gradient = quadratic.gradients(support, start[support][None])[0]
    # The alpha that the start solves, at least nearly.
    reached = max(largest_alpha(penalty, gradient, start == 0), alphas[0])
    steps, wanted = bridged(alphas, reached)
    reached = reached or 1.0
    trend = np.zeros_like(gradient)
    block = _Block(quadratic)
    overlooked = np.zeros(quadratic.n_terms, dtype=bool)
    paths, done = [], 0
    while done < len(steps):
        checkpoint()
        ahead = steps[done : done + max(1, int((steps[done:] >= _STRIDE * steps[done]).sum()))]
        expected = gradient + trend * (ahead[-1] - reached)
        pull = np.maximum(penalty.pull(expected), penalty.pull(gradient) * ahead[-1] / reached)
        terms = choose(pull, ahead[-1] * penalty.l1, coefficients != 0, overlooked)
        path = block.solve(terms, penalty, ahead, coefficients[terms])
        gradients = quadratic.gradients(path.terms, path.coefficients)
        path.kkt_residuals, excess = penalty.violations(
            ahead, gradients, path.terms, path.coefficients, y_scale
        )
        good = int(np.argmax(np.append(~(excess <= 1), True)))
        paths.append(path[:good])
        done += good
        if good:
            overlooked[:] = False
        if good < len(ahead):
            missed = penalty.pull(gradients[good]) > ahead[good] * penalty.l1
            missed[terms] = False
            if not missed.any():
                raise not_converged(ahead[good])
            # The set only grows until an alpha is solved, so the search ends.
            overlooked[terms] = True
        last = min(good, len(ahead) - 1)
        if ahead[last] < reached:
            trend = (gradients[last] - gradient) / (ahead[last] - reached)
        gradient, reached = gradients[last], ahead[last] or reached
        coefficients[:] = 0
        coefficients[path.terms] = path.coefficients[last]
    return Path.joined(paths)[wanted]


def largest_alpha(penalty: Penalty, gradient: Floats, among: np.ndarray | bool = True) -> float:
    """The alpha below which one of these terms leaves zero."""
    held = (penalty.l1 > 0) & among
    return float(np.max(penalty.pull(gradient)[held] / penalty.l1[held], initial=0.0))


def check_in_play(n_terms: int) -> None:
    if n_terms > MAX_SQUARE:
        raise TooLargeError(
            "too_many_terms", f"More than {MAX_SQUARE:,} terms are in play. Use a larger alpha."
        )


def bridged(alphas: Floats, reached: float) -> tuple[Floats, Ints]:
    """The alphas with steps added across large gaps, and the given ones' positions among them."""
    steps: list[float] = []
    wanted = []
    for alpha in alphas.tolist():
        lowest = max(alpha, 1e-6 * reached) / _STRIDE
        while reached > lowest > 0:
            reached *= _STRIDE
            steps.append(reached)
        wanted.append(len(steps))
        steps.append(reached := alpha)
    return np.array(steps), np.array(wanted)


def choose(pull: Floats, l1: Floats, active: np.ndarray, kept: np.ndarray, room: int = 128) -> Ints:
    chosen = active | kept
    candidates = np.flatnonzero((pull > _NEAR * l1) & ~chosen)
    room += int(chosen.sum()) // 2
    if len(candidates) > room:
        strength = pull[candidates] / np.maximum(l1[candidates], 1e-150)
        candidates = candidates[np.argpartition(strength, -room)[-room:]]
    chosen[candidates] = True
    return np.flatnonzero(chosen)


class _Block:
    """Solves on a working set, keeping the part of its Gram matrix that the next one shares."""

    def __init__(self, quadratic: Quadratic) -> None:
        self.quadratic = quadratic
        self.terms = np.zeros(0, dtype=np.int64)
        self.gram = np.zeros((0, 0))

    def solve(self, terms: Ints, penalty: Penalty, alphas: Floats, start: Floats) -> Path:
        quadratic, local = self.quadratic, penalty[terms]
        y_scale = quadratic.scaling.scale[-1]
        path = None
        if (
            isinstance(quadratic, RowsQuadratic)
            and np.count_nonzero(start) > 1.5 * len(quadratic.y)
            and (alphas[-1] * local.l2 > _LEAST_RIDGE).all()
        ):
            z = quadratic.z.take(terms, 1)
            path = dual_newton_path(z, quadratic.y, local, alphas, start, y_scale)
        if path is None:
            gram = self._gram_of(terms)
            path = active_set_path(gram, quadratic.xty[terms], local, alphas, start, y_scale)
        path.terms = terms
        return path.trimmed()

    def _gram_of(self, terms: Ints) -> Floats:
        check_in_play(len(terms))
        known = np.isin(terms, self.terms, assume_unique=True, kind="table")
        if isinstance(self.quadratic, RowsQuadratic) and known.sum() > 0.7 * len(terms):
            old = np.minimum(np.searchsorted(self.terms, terms), len(self.terms) - 1)
            gram = self.gram.take(old, 0).take(old, 1)
            fresh = self.quadratic.gram_of(terms[~known], terms)
            gram[~known], gram[:, ~known] = fresh, fresh.T
        else:
            gram = self.quadratic.gram_of(terms, terms)
        self.terms, self.gram = terms, gram
        return gram
