"""The elastic net on many terms: solve on the few that may matter, then check against them all."""

import numpy as np

from service.arrays import Floats, Ints
from service.runtime.work import checkpoint
from service.solver.penalized.active_set import active_set_path
from service.solver.penalized.dual_newton import dual_newton_path
from service.solver.penalized.screen import Screen, check_in_play
from service.solver.penalty import Path, Penalty, not_converged
from service.solver.quadratic import GramQuadratic, Quadratic, RowsQuadratic, block_of

# One round covers alphas down to this share of its first.
_STRIDE = 0.6
_ROOM = 128
# The dual method divides by the ridge part, so it needs at least this much.
_LEAST_RIDGE = 1e-10


def working_set_path(quadratic: Quadratic, penalty: Penalty, alphas: Floats, start: Floats) -> Path:
    point, support = start.copy(), np.flatnonzero(start)
    screen = Screen(penalty, quadratic.gradients(support, start[support][None])[0], start, alphas)
    block, paths = _Block(quadratic), []
    while len(steps := screen.steps):
        checkpoint()
        run = steps[: max(1, int((steps >= _STRIDE * steps[0]).sum()))]
        terms = screen.choose(run[-1], point != 0, _ROOM)
        path = block.solve(terms, penalty, run, point[terms])
        gradient, excess = _check(quadratic, penalty, run, path, screen, point)
        good = last = int(np.argmax(np.append(~(excess <= 1), True)))
        if good == len(run):
            last -= 1
        else:
            gradient = quadratic.gradients(path.terms, path.coefficients[good : good + 1])[0]
            missed = penalty.pull(gradient) > run[good] * penalty.l1
            missed[terms] = False
            if not missed.any():
                raise not_converged(run[good])
        paths.append(path[:good])
        screen.advance(terms, len(run), good, gradient)
        point[:] = 0
        point[path.terms] = path.coefficients[last]
    return Path.joined(paths)[screen.wanted]


def _check(
    quadratic: Quadratic, penalty: Penalty, run: Floats, path: Path, screen: Screen, point: Floats
) -> tuple[Floats, Floats]:
    """Fill in the path's residuals. Return its last gradient, and by alpha the worst violation of
    any term, as a share of what is tolerated."""
    terms, coefficients = path.terms, path.coefficients
    if isinstance(quadratic, RowsQuadratic) and len(run) > 2:
        # On a straight line from the point before to the last, gradients lie between those at the
        # ends. Terms have unit length, so a fit strays from them by no more than its residuals do.
        residuals = quadratic.residuals(terms, coefficients)
        support = np.flatnonzero(point)
        before, last = quadratic.residuals(support, point[support]), residuals[-1] @ quadratic.z
        shares = (screen.reached - run[:, None]) / (screen.reached - run[-1])
        off_line = residuals - before - shares * (residuals[-1] - before)
        stray = (np.linalg.norm(off_line, axis=1) / run).max()
        pull = np.maximum(
            penalty.pull(screen.gradient) / screen.reached, penalty.pull(last) / run[-1]
        )
        in_doubt = ~(pull + stray < penalty.l1)
        in_doubt[terms] = True
        if len(doubted := np.flatnonzero(in_doubt)) < quadratic.n_terms / 3:
            gradients = residuals @ quadratic.z.take(doubted, 1)
            penalty, terms = penalty[doubted], doubted.searchsorted(terms)
        else:
            gradients = residuals @ quadratic.z
    else:
        gradients = quadratic.gradients(terms, coefficients)
        last = gradients[-1]
    y_scale = quadratic.scaling.scale[-1]
    path.kkt_residuals, excess = penalty.violations(run, gradients, terms, coefficients, y_scale)
    return last, excess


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
        old = self.terms.searchsorted(terms).clip(max=len(self.terms) - 1)
        new = np.flatnonzero(self.terms[old] != terms) if len(self.terms) else terms
        if not isinstance(self.quadratic, GramQuadratic) and len(new) < 0.45 * len(terms):
            gram, fresh = block_of(self.gram, old, old), self.quadratic.gram_of(terms[new], terms)
            gram[new], gram[:, new] = fresh, fresh.T
        else:
            gram = self.quadratic.gram_of(terms, terms)
        self.terms, self.gram = terms, gram
        return gram
