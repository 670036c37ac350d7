"""Which of many terms may matter at the next alphas.

They are screened by their gradients, much as the strong rules of Tibshirani et al. (2012) do.
"""

import numpy as np

from service.arrays import Floats, Ints, Mask
from service.errors import TooLargeError
from service.limits import MAX_SQUARE
from service.runtime.kernels import FLOAT, VECTOR, kernel
from service.solver.penalty import Penalty, violation

# A gap between alphas is crossed in steps of this ratio.
_BRIDGE = 0.7
# A term joins the working set when its pull is expected to reach this share of its penalty.
_NEAR = 0.9


class Screen:
    """Follows the gradient of every term down a path."""

    def __init__(self, penalty: Penalty, gradient: Floats, start: Floats, alphas: Floats) -> None:
        # The alpha that the gradient belongs to, at least nearly.
        reached = max(largest_alpha(penalty, gradient, start == 0), alphas[0])
        # The alphas that are still to be solved, and the given ones' positions among them all.
        self.steps, self.wanted = _bridged(alphas, reached)
        self.gradient, self.reached = gradient, reached or 1.0
        self._penalty, self._trend = penalty, np.zeros(len(gradient))
        self._kept = np.zeros(len(gradient), dtype=bool)

    def choose(self, alpha: float, active: Mask, room: int) -> Ints:
        """The terms in play, and the likeliest others: `room` more than half as many, at most."""
        penalty, chosen = self._penalty, active | self._kept
        strength = _strengths(
            self.gradient, self._trend, penalty.l1, penalty.signs, self.reached, alpha
        )
        candidates = np.flatnonzero((strength > _NEAR) & ~chosen)
        room += int(np.count_nonzero(chosen)) // 2
        if len(candidates) > room:
            candidates = candidates[np.argpartition(strength[candidates], -room)[-room:]]
        chosen[candidates] = True
        return np.flatnonzero(chosen)

    def advance(self, terms: Ints, n_tried: int, n_solved: int, gradient: Floats) -> None:
        """`gradient` is at the first alpha that `terms` did not solve, or else at the last."""
        alpha, self.steps = self.steps[min(n_solved, n_tried - 1)], self.steps[n_solved:]
        if n_solved:
            self._kept[:] = False
        if n_solved < n_tried:  # The set only grows until an alpha is solved, so the search ends.
            self._kept[terms] = True
        if alpha < self.reached:
            self._trend = (gradient - self.gradient) * (1 / (alpha - self.reached))
        self.gradient, self.reached = gradient, alpha or self.reached


def largest_alpha(penalty: Penalty, gradient: Floats, among: Mask | bool = True) -> float:
    """The alpha below which one of these terms leaves zero."""
    held = (penalty.l1 > 0) & among
    return float(np.max(penalty.pull(gradient)[held] / penalty.l1[held], initial=0.0))


def check_in_play(n_terms: int) -> None:
    if n_terms > MAX_SQUARE:
        raise TooLargeError(
            "too_many_terms", f"More than {MAX_SQUARE:,} terms are in play. Use a larger alpha."
        )


def _bridged(alphas: Floats, reached: float) -> tuple[Floats, Ints]:
    steps: list[float] = []
    wanted = []
    for alpha in alphas.tolist():
        lowest = max(alpha, 1e-6 * reached) / _BRIDGE
        while reached > lowest > 0:
            reached *= _BRIDGE
            steps.append(reached)
        wanted.append(len(steps))
        steps.append(reached := alpha)
    return np.array(steps), np.array(wanted)


@kernel(VECTOR, VECTOR, VECTOR, VECTOR, FLOAT, FLOAT)
def _strengths(
    gradient: Floats, trend: Floats, l1: Floats, signs: Floats, reached: float, alpha: float
) -> Floats:
    """Each term's expected pull at `alpha`, over its penalty there."""
    strengths, ahead, shrinkage = np.empty(len(gradient)), alpha - reached, alpha / reached
    for j in range(len(gradient)):
        by_trend = violation(gradient[j] + trend[j] * ahead, 0.0, 0.0, 0.0, signs[j])
        in_proportion = violation(gradient[j] * shrinkage, 0.0, 0.0, 0.0, signs[j])
        strengths[j] = max(by_trend, in_proportion) / max(alpha * l1[j], 1e-150)
    return strengths
