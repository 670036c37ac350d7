"""The proximal Newton method (Lee, Sun and Saunders 2014), for a run of nearby alphas at once.

One pass gives every point's loss and gradient, and all share a Hessian, which is measured again
only when progress slows. So the steps are approximate, but optimality is judged on the true loss. A
step that raises the objective is shortened.
"""

from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.kernels import BOOL, FLOAT, MATRIX, OUT_MATRIX, VECTOR, kernel
from service.runtime.work import checkpoint
from service.solver.elimination import split_terms
from service.solver.families import Family
from service.solver.glm.probe import LevelMoments, Probe, Sums, WeightedRows
from service.solver.glm.steps import (
    ActiveSetStepper,
    Hessian,
    LevelStepper,
    PlainStepper,
    RidgeStepper,
    Stepper,
)
from service.solver.moments import Moments
from service.solver.passes import Pass, Passes
from service.solver.penalty import ROUNDING, TOLERANCE, Penalty, not_converged, violation
from service.solver.quadratic import Scaling

# A fit that is only scored stops one step after its gradient is this share of its mean curvature.
_LOOSE = 1e-6
# The Hessian is measured again when a round leaves more than about this share of the violation.
_SLOW = 0.03
_MAX_ROUNDS = 300
_SHORTER = 0.3
# Up to this many terms, factoring for each ridge alpha costs less than an eigendecomposition.
_FEW_RIDGE_TERMS = 60

# The columns of an evaluation. The gradient of the intercept is followed by those of the terms.
LOSS, CURVATURE, GRADIENT = range(3)


@dataclass(frozen=True)
class Objective:
    """The mean loss of a training set, as a function of standardized coefficients."""

    family: Family
    scaling: Scaling
    n_rows: int
    penalty: Penalty
    # The mean curvature with no terms, which is the scale of a gradient.
    curvature: float
    # Terms of which no row has two.
    exclusive: range = range(0)
    # For no penalty: (terms, rank), the directions that the rows tell apart.
    basis: Floats | None = None

    @property
    def is_plain_ridge(self) -> bool:
        """Its penalties must be of like sizes, or the spectrum loses the small ones."""
        penalty = self.penalty
        l2 = penalty.l2[penalty.l2 > 0]
        return bool(
            len(l2) and l2.min() > 1e-8 * l2.max() and not (penalty.l1.any() or penalty.signs.any())
        )


@dataclass(slots=True)
class Solved:
    # (alphas, 1 + terms), with the intercept first.
    points: Floats
    kkt_residuals: Floats
    # At the last alpha: where a further step would lead, less where it stands.
    remaining: Floats


class Newton:
    """Minimizes over the intercept and these terms, with the others at zero."""

    def __init__(self, objective: Objective, terms: Ints) -> None:
        scaling = objective.scaling
        self.terms, self._objective, self._penalty = terms, objective, objective.penalty[terms]
        self._centre, self._inverse_scale = scaling.centre[terms], scaling.inverse_scale[terms]
        self._is_spectral = len(terms) > _FEW_RIDGE_TERMS and objective.is_plain_ridge
        self._as_rows = len(terms) > objective.n_rows and (
            self._is_spectral or objective.basis is not None
        )
        self._by_level = (
            split_terms(objective.exclusive, terms)
            if self._is_spectral and objective.basis is None
            else None
        )
        self._stepper: Stepper | None = None
        self._means = np.zeros(len(terms))
        # The point that was evaluated last, and its evaluation. The next run starts there.
        self._last: tuple[Floats, Floats] | None = None

    def evaluate(self, points: Floats, measured: int | None = None) -> Passes[Floats]:
        family, scaling = self._objective.family, self._objective.scaling
        probe = Probe(
            family,
            self._centre,
            self._inverse_scale,
            points,
            measured,
            self._as_rows,
            self._by_level,
        )
        sums: Sums = yield Pass(probe, Sums.merged, terms=self.terms)
        found = _as_means(sums.by_point, scaling.weight, scaling.intercept)
        if sums.hessian is not None and measured is not None and found[measured, CURVATURE] < 1e200:
            self._means, self._stepper = self._stepper_for(sums.hessian)
        return found

    def solve(self, alphas: Floats, start: Floats | None, exact: bool) -> Passes[Solved]:
        """From `start`, or else from where the last run ended."""
        if start is not None:
            self._last = start, (yield from self.evaluate(start[None], 0))[0]
        assert self._last is not None
        points, found = (np.tile(each, (len(alphas), 1)) for each in self._last)
        return (yield from self._descend(alphas, points, found, exact))

    def solve_near(self, alphas: Floats, guesses: Floats, exact: bool) -> Passes[Solved | None]:
        """From a point for each alpha. None if the loss overflows at one of them."""
        found = yield from self.evaluate(guesses, len(alphas) // 2)
        if not (np.abs(found).max() < 1e200 and found[:, CURVATURE].min() > 0):
            return None
        return (yield from self._descend(alphas, guesses, found, exact))

    def _descend(
        self, alphas: Floats, points: Floats, found: Floats, exact: bool
    ) -> Passes[Solved]:
        objectives, excess, _ = self._judge(alphas, points, found, exact)
        solved = Solved(np.empty_like(points), np.empty(len(alphas)), points[0])
        left, trial, is_worse = np.arange(len(alphas)), points, None
        measured: int | None = None
        for _ in range(_MAX_ROUNDS + 10 * len(alphas)):
            checkpoint()
            stepped = self._step(points, found, alphas)
            if is_worse is not None:
                stepped[is_worse] = (points + _SHORTER * (trial - points))[is_worse]
            trial = stepped
            if excess.min() <= 1:
                done = excess <= 1
                solved.points[left[done]] = (points if exact else trial)[done]
                solved.kkt_residuals[left[done]] = self._judge(alphas, points, found, exact)[2][
                    done
                ]
                if done[-1] and left[-1] == len(solved.points) - 1:
                    self._last, solved.remaining = (points[-1], found[-1]), trial[-1] - points[-1]
                if done.all():
                    return solved
                keep = ~done
                left, alphas, points, trial = left[keep], alphas[keep], points[keep], trial[keep]
                found, objectives, excess = found[keep], objectives[keep], excess[keep]
                if measured is not None:
                    measured = min(int(keep[:measured].sum()), len(left) - 1)
            tried = yield from self.evaluate(trial, measured)
            new_objectives, new_excess, _ = self._judge(alphas, trial, tried, exact)
            slack = 1e-11 * (np.abs(objectives) + found[:, CURVATURE])
            is_better = new_objectives <= objectives + slack
            if is_better.all():
                measured = self._to_measure(new_excess / excess, measured is not None)
                points, found, objectives, excess = trial, tried, new_objectives, new_excess
                is_worse = None
                continue
            if measured is not None and not is_better[measured]:
                yield from self.evaluate(points[measured : measured + 1], 0)
            is_worse, measured = ~is_better, int(is_better.argmin())
            points = np.where(is_better[:, None], trial, points)
            found[is_better], objectives[is_better] = tried[is_better], new_objectives[is_better]
            excess[is_better] = new_excess[is_better]
        raise not_converged(alphas[0])

    def _to_measure(self, rates: Floats, is_fresh: bool) -> int | None:
        """The point at which to measure the Hessian next, given how the violations shrank."""
        if is_fresh and len(rates) > 2:
            return None  # These rates are of the Hessian before.
        if rates.max() > 0.7:
            return int(rates.argmax())
        # A Hessian costs about as much as the gradients of a quarter as many points as terms.
        slow = min(0.3, _SLOW * (1 + len(self.terms) / (4 * len(rates) + 16)))
        return len(rates) // 2 if rates[len(rates) // 2] > slow else None

    def _step(self, points: Floats, found: Floats, alphas: Floats) -> Floats:
        slopes, gradients, relative, are_usable = _apart(points, found, alphas, self._means)
        if self._stepper is None or not are_usable:
            raise not_converged(alphas[0])
        stepped = self._stepper(slopes, gradients, relative) if len(self.terms) else slopes
        return _with_intercepts(points, found, stepped, self._means)

    def _stepper_for(
        self, measured: Moments | WeightedRows | LevelMoments
    ) -> tuple[Floats, Stepper]:
        """With the terms' means under the curvature."""
        scaled = self._centre, self._inverse_scale, self._objective.scaling.intercept
        if isinstance(measured, LevelMoments):
            stepper = LevelStepper(measured, *scaled, self._penalty)
            return stepper.means, stepper
        hessian = Hessian.of(measured, *scaled)
        if (basis := self._objective.basis) is not None:
            return hessian.means, PlainStepper(hessian, basis)
        kind = RidgeStepper if self._is_spectral else ActiveSetStepper
        return hessian.means, kind(hessian, self._penalty)

    def _judge(self, alphas: Floats, points: Floats, found: Floats, exact: bool) -> Floats:
        penalty = self._penalty
        return _judge(
            penalty.l1, penalty.l2, penalty.signs, penalty.kkt_scale, alphas, points, found,
            self._objective.curvature, 0.0 if exact else _LOOSE,
        )  # fmt: skip


@kernel(OUT_MATRIX, FLOAT, BOOL, brief=True)
def _as_means(sums: Floats, weight: float, intercept: bool) -> Floats:
    sums *= 1 / weight
    sums[:, GRADIENT] *= intercept
    return sums


@kernel(MATRIX, MATRIX, VECTOR, VECTOR, brief=True)
def _apart(
    points: Floats, found: Floats, alphas: Floats, means: Floats
) -> tuple[Floats, Floats, Floats, bool]:
    """What a `Stepper` takes: the intercept is solved out, and the mean curvature is 1."""
    gradients, curvatures = np.empty((len(points), len(means))), found[:, CURVATURE]
    for at in range(len(points)):
        own, inverse = found[at, GRADIENT:], 1 / curvatures[at]
        for j in range(len(means)):
            gradients[at, j] = (own[1 + j] - own[0] * means[j]) * inverse
    return points[:, 1:].copy(), gradients, alphas / curvatures, 0 < curvatures.min() < np.inf


@kernel(MATRIX, MATRIX, MATRIX, VECTOR, brief=True)
def _with_intercepts(points: Floats, found: Floats, slopes: Floats, means: Floats) -> Floats:
    stepped = np.empty(points.shape)
    for at in range(len(points)):
        step = found[at, GRADIENT] / found[at, CURVATURE]
        for j in range(len(means)):
            stepped[at, 1 + j] = slopes[at, j]
            step -= (slopes[at, j] - points[at, 1 + j]) * means[j]
        stepped[at, 0] = points[at, 0] + step
    return stepped


@kernel(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR, MATRIX, MATRIX, FLOAT, FLOAT, brief=True)
def _judge(
    l1: Floats, l2: Floats, signs: Floats, kkt_scale: Floats, alphas: Floats, points: Floats,
    found: Floats, null_curvature: float, loose: float,
) -> Floats:  # fmt: skip
    """By point: the objective, and the worst violation over what is tolerated and over alpha."""
    judged = np.empty((3, len(alphas)))
    for at, alpha in enumerate(alphas):
        b, gradient, curvature = points[at, 1:], found[at, GRADIENT + 1 :], found[at, CURVATURE]
        size, penalty = 1 + abs(points[at, 0]), 0.0
        for j in range(len(b)):
            size += abs(b[j])
            penalty += l1[j] * abs(b[j]) + l2[j] * b[j] ** 2 / 2
        floor = max(
            ROUNDING * size * max(curvature, null_curvature),
            loose * max(curvature, 1e-3 * null_curvature),
        )
        # With no penalty there is no alpha to compare with, and the gradient's scale stands in.
        worst = abs(found[at, GRADIENT]) / (alpha or null_curvature)
        excess = abs(found[at, GRADIENT]) / max(floor, TOLERANCE * alpha / 8)
        for j in range(len(b)):
            miss = violation(gradient[j], b[j], alpha * l1[j], alpha * l2[j], signs[j])
            if miss > 0:
                excess = max(excess, miss / max(floor, TOLERANCE * alpha * kkt_scale[j] / 2))
                worst = max(worst, miss / (alpha * kkt_scale[j] or null_curvature))
        is_finite = np.isfinite(size + found[at].sum())
        judged[0, at] = found[at, LOSS] + alpha * penalty if is_finite else np.inf
        judged[1, at], judged[2, at] = excess if is_finite else np.inf, worst
    return judged
