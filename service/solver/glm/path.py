"""A family's fits along descending alphas, a run of neighbours at a time.

With many terms and a lasso part, each run is solved on those that may matter and then checked
against them all, as for squared error.
"""

from typing import NamedTuple

import numpy as np

from service.arrays import Floats, Ints
from service.solver.glm.newton import GRADIENT, Newton, Objective, Solved
from service.solver.passes import Passes
from service.solver.penalized.screen import Screen, check_in_play
from service.solver.penalty import TOLERANCE, Path

# A run covers alphas down to this share of its first. It is shorter where terms are screened, and
# shorter still for a wide table, whose curvature changes fast.
_STRIDE, _SCREENED_STRIDE, _WIDE_STRIDE = 0.15, 0.4, 0.72
_RUN = 25
# Screening pays with more terms than this, while it keeps less than this share of them.
_FEW_TERMS, _KEPT_SHARE = 128, 0.5
# Terms that may join the set at once, beside half of those in it. Each Hessian costs their square.
_ROOM = 32


class Guide(NamedTuple):
    """The path of nearly the same rows. A fold that starts from it needs half the passes."""

    alphas: Floats
    # (alphas, 1 + terms)
    points: Floats

    def near(self, alphas: Floats) -> Floats:
        steps = np.searchsorted(-self.alphas, -alphas).clip(max=len(self.alphas) - 1)
        return self.points.take(steps, 0)


def solve_path(
    objective: Objective,
    terms: Ints,
    alphas: Floats,
    start: Floats,
    exact: bool,
    guide: Guide | None = None,
) -> Passes[tuple[Path, Floats]]:
    """On these terms, from `start`, which has the intercept and then a coefficient for each.

    Also returns the step that remains at the last alpha, laid out as `start` is.
    """
    everything, penalty = Newton(objective, terms), objective.penalty[terms]
    if len(terms) > _FEW_TERMS and alphas[-1] > 0 and (penalty.l1.any() or penalty.signs.any()):
        runs, wanted = yield from _screened(objective, everything, alphas, start, exact, guide)
    else:
        if not objective.is_plain_ridge and objective.basis is None:
            check_in_play(len(terms))
        runs, wanted = (
            (yield from _unscreened(everything, alphas, start, exact, guide)),
            np.arange(len(alphas)),
        )
    path = Path.joined([_as_path(own, solved) for own, solved in runs])[wanted]
    own, solved = runs[-1]
    return path, _spread(solved.remaining[None], np.searchsorted(terms, own), len(terms))[0]


def _unscreened(
    newton: Newton, alphas: Floats, start: Floats, exact: bool, guide: Guide | None
) -> Passes[list[tuple[Ints, Solved]]]:
    runs, offset = list[tuple[Ints, Solved]](), np.zeros(len(start))
    while len(alphas):
        run, solved = _run(alphas, _STRIDE), None
        if guide is not None:
            # The two paths stay about as far apart as they were, but no term changes its sign.
            near = guide.near(run)
            guesses = np.where((near + offset) * near > 0, near + offset, near)
            solved = yield from newton.solve_near(run, guesses, exact)
            offset = offset if solved is None else solved.points[-1] - near[-1]
        if solved is None:
            solved = yield from newton.solve(run, start if guide or not runs else None, exact)
        runs.append((newton.terms, solved))
        alphas, start = alphas[len(run) :], solved.points[-1]
    return runs


def _screened(
    objective: Objective,
    everything: Newton,
    alphas: Floats,
    point: Floats,
    exact: bool,
    guide: Guide | None,
) -> Passes[tuple[list[tuple[Ints, Solved]], Ints]]:
    terms, penalty = everything.terms, objective.penalty[everything.terms]
    gradient = (yield from everything.evaluate(point[None]))[0, GRADIENT + 1 :]
    screen, runs = Screen(penalty, gradient, point[1:], alphas), list[tuple[Ints, Solved]]()
    while len(steps := screen.steps):
        run = _run(steps, _WIDE_STRIDE if len(terms) > objective.n_rows / 2 else _SCREENED_STRIDE)
        kept = screen.choose(run[-1], point[1:] != 0, _ROOM)
        if len(kept) > _KEPT_SHARE * len(terms):
            check_in_play(len(terms))
            runs += yield from _unscreened(everything, steps, point, exact, guide)
            break
        check_in_play(len(kept))
        start = point[np.append(0, kept + 1)]
        solved = yield from Newton(objective, terms[kept]).solve(run, start, exact)
        points = _spread(solved.points, kept, len(terms))
        gradients = (yield from everything.evaluate(points))[:, GRADIENT + 1 :]
        missed = penalty.pull(gradients) > run[:, None] * (
            penalty.l1 + TOLERANCE * penalty.kkt_scale
        )
        missed[:, kept] = False
        good = int(np.append(missed.any(axis=1), True).argmax())
        if good:
            solved.points, solved.kkt_residuals = solved.points[:good], solved.kkt_residuals[:good]
            runs.append((terms[kept], solved))
        last = min(good, len(run) - 1)
        screen.advance(kept, len(run), good, gradients[last])
        point = points[last]
    return runs, screen.wanted


def _run(alphas: Floats, stride: float) -> Floats:
    return alphas[: min(_RUN, int((alphas >= stride * alphas[0]).sum()))]


def _spread(points: Floats, places: Ints, n_terms: int) -> Floats:
    spread = np.zeros((len(points), 1 + n_terms))
    spread[:, np.append(0, places + 1)] = points
    return spread


def _as_path(terms: Ints, solved: Solved) -> Path:
    points = solved.points
    return Path(terms, points[:, 1:], solved.kkt_residuals, points[:, 0]).trimmed()
