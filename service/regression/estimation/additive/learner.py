"""One training set's additive model, learned in rounds: first the curves, then more and more pairs.

Rounds use a sample of the rows, which for most tables is all of them. If it is not, the terms that
they chose are fitted once more on every row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from service.arrays import Floats, Ints
from service.features.additive import NO_AXIS, Located, look_up
from service.features.knots import continue_curve
from service.regression.estimation.additive.basis import Basis
from service.regression.estimation.additive.pairs import next_pairs
from service.regression.estimation.additive.sums import (
    AdditivePredictor,
    NewtonSums,
    level_sums,
    newton_sums,
    totals,
)
from service.regression.estimation.additive.terms import Block, Terms
from service.regression.estimation.additive.wild_rows import huber_limit, tail_limit
from service.regression.estimation.design import Design
from service.runtime.work import claim_memory, memory_scope
from service.solver.families import GAUSSIAN, Family, Gaussian, LogGaussian
from service.solver.quadratic import block_of
from service.solver.rows import Rows
from service.solver.smoothing import shrink_levels, smooth

Work = Callable[[Rows, Located], Any]
Merge = Callable[[Any, Any], Any]

_MAX_STEPS = 20
# With a link, a step moves no row further than this. Past the second, the Gram matrix is renewed.
_LONGEST, _STALE = 3.0, 1.0
# More groups than this share their sums.
_GROUPS = 4_096
# The most terms in play: for the curves, more with each round of pairs, and with pairs in all.
_CURVE_TERMS, _ROUND_TERMS, _TERMS = 2_000, 300, 1_200
# Updates of the penalties: in the first step of the curves, of the pairs, and in each later step.
_CURVE_ROUNDS, _PAIR_ROUNDS, _LATER_ROUNDS = 6, 3, 1
# A fit has settled when a step moves it by less than this share of its own noise.
_SETTLED = 0.02
_NO_GRAM = np.zeros((0, 0))


def kept_terms(family: Family, n_rows: int) -> int:
    """How large a Gram matrix is kept between rounds. With a link, it changes with the fit."""
    return min(_TERMS, n_rows // 4) if isinstance(family, Gaussian) else 0


@dataclass
class AdditiveFit:
    basis: Basis
    blocks: list[tuple[int, int]]
    predictor: AdditivePredictor
    freedom: float


class Learner:
    def __init__(self, design: Design, basis: Basis, sample: Rows, weight: float) -> None:
        """`weight` is that of all the training rows."""
        self._design, self._basis, self._sample = design, basis, sample
        self._family, self._terms = design.data.family, Terms()
        # Rows are counted in units of their mean weight, unless weights are themselves counts.
        counts = design.data.spec.weight_kind == "frequency"
        self._weight, self._unit = weight, 1.0 if counts else weight / basis.n_rows
        self._n_groups = min(_GROUPS, len(design.data.splits.group_numbers or ()))
        if self._n_groups > basis.n_rows / 2:
            self._n_groups = 0  # A group's level cannot be told from its rows' noise.
        self._sampled = float(sample.weights.sum())
        # The categories that are fitted apart come first among the tables.
        self._apart = [(at, NO_AXIS) for at in basis.apart]
        layout = basis.place.locator.layout(self._apart)
        self._fit = AdditivePredictor(
            self._family, basis.place, layout, np.zeros(layout[-1, 2]), self._start()
        )
        self._sizes: Floats | None = None
        self._limit_residuals()
        _, score, information = self._fit.working(sample, basis.located)
        self._dispersion = float(np.average(score**2 / information, weights=sample.weights))
        self._information = float(np.average(information, weights=sample.weights))
        self._level_variances = dict.fromkeys(basis.apart, self._dispersion / self._information / 4)
        self._freedom, self._level_freedom = 1.0, dict.fromkeys(basis.apart, 0.0)
        self._has_noise = bool(np.ptp(score) > 0) and self._dispersion > 0
        self._has_curves, self._most_terms = False, _CURVE_TERMS
        # Of the terms in play, on the sample, where it is kept for the next round.
        self._gram = _NO_GRAM

    @property
    def has_every_row(self) -> bool:
        return len(self._sample) == self._basis.n_rows

    def advance(self, max_pairs: int) -> None:
        """One more round."""
        basis, terms = self._basis, self._terms
        if not self._has_noise:
            return
        if self._has_curves:
            terms.add(self._pairs(max_pairs))
            if len(terms.blocks) > len(basis.mains):
                self._most_terms = min(
                    int(np.count_nonzero(terms.coefficients)) + _ROUND_TERMS, _TERMS
                )
                self._settle(self._on_sample, self._sampled, _PAIR_ROUNDS)
            return
        size = 0.5 * self._dispersion / self._information / max(len(basis.mains), 1)
        terms.add([Block.of_axis(basis, at, size) for at in basis.mains])
        self._settle(self._on_sample, self._sampled, _CURVE_ROUNDS)
        self._has_curves = True

    def _noise(self, weight: float) -> float:
        """The variance of a coefficient of a standardized term, in rows of this weight."""
        return self._dispersion * self._unit / (weight * self._information)

    def finished(self) -> AdditiveFit:
        read = self._on_sample if self.has_every_row else self._on_every_row
        if self._has_noise and not self.has_every_row:
            self._most_terms += _ROUND_TERMS
            self._settle(read, self._weight, _PAIR_ROUNDS)
        fit = replace(self._fit, values=self._fit.values.copy())
        for block, (first, second) in enumerate(self._apart + self._terms.blocks):
            if second == NO_AXIS and (axis := self._basis.axes[first]).kind == "curve":
                values = fit.values[fit.layout[block, 2] : fit.layout[block + 1, 2]]
                continue_curve(
                    axis.knots,
                    self._basis.functions[first].shares,
                    values,
                    self._family != GAUSSIAN,
                )
        if self._sizes is not None:
            # Limited residuals shape the curves, but would pull the mean away from a long tail.
            fit.limit = tail_limit(self._sizes, fit.limit)
            shift = float(np.divide(*read(partial(totals, fit), add)))
            if isinstance(self._family, LogGaussian):
                fit.log_factor = float(np.log1p(shift))
            else:
                fit.constant += (
                    shift if self._family == GAUSSIAN else float(np.log1p(max(shift, -0.5)))
                )
        return AdditiveFit(self._basis, self._apart + self._terms.blocks, fit, self._freedom)

    def _on_sample(self, work: Work, merge: Merge) -> Any:
        return work(self._sample, self._basis.located)

    def _on_every_row(self, work: Work, merge: Merge) -> Any:
        place, design = self._basis.place, self._design
        return design.reduce(design.training, lambda rows: work(rows, place(rows)), merge)

    def _start(self) -> float:
        rows = self._sample
        if isinstance(self._family, Gaussian):
            return float(np.median(rows.y))
        mean = self._family.inside(
            np.average(rows.y, weights=rows.weights, keepdims=True), len(rows)
        )
        offset = 0.0 if rows.offsets is None else np.quantile(rows.offsets, 0.75)
        return float(self._family.link(mean)[0] - offset)

    def _limit_residuals(self) -> bool:
        """Returns whether the limit has been widened for rows that the fit is following."""
        if self._family.name == "binomial":
            return False
        unlimited = replace(self._fit, limit=np.inf)
        _, score, information = unlimited.working(self._sample, self._basis.located)
        # Among mostly zeros, every other target would look wild.
        sizes = np.abs(score / np.sqrt(information))[self._sample.target != 0]
        before = self._fit.limit
        self._fit.limit, self._sizes = huber_limit(sizes, self._sizes, before), sizes
        return self._fit.limit > 2 * before

    def _pairs(self, max_pairs: int) -> list[Block]:
        basis, terms, sample = self._basis, self._terms, self._sample
        used = np.unique(terms.prior.blocks[terms.coefficients != 0]).tolist()
        room = max_pairs - sum(terms.blocks[at][1] != NO_AXIS for at in used)
        if room <= 0:
            return []
        largest = terms.prior.sizes.max(axis=0).tolist()
        sizes = {basis.column_of(at): size for at, size in zip(basis.mains, largest, strict=False)}
        sides = sorted(basis.sides, key=lambda at: -sizes.get(basis.column_of(at), 0.0))
        scores = sample.weights * self._fit.working(sample, basis.located)[1]
        return next_pairs(basis, sides, scores, set(terms.blocks), room, self._noise(self._sampled))

    def _settle(self, read: Callable[[Work, Merge], Any], weight: float, rounds: int) -> None:
        """Newton steps on the rows that `read` visits, with the penalties learned along the way."""
        terms, fit, unit = self._terms, self._fit, self._unit
        layout = self._basis.place.locator.layout(self._apart + terms.blocks)
        fit.values = np.append(fit.values, np.zeros(layout[-1, 2] - len(fit.values)))
        fit.layout = layout
        # At first the dispersion is the whole target's, which would rule out too much.
        kept = self._choose(self._noise(weight) * (1 if self._has_curves else 1e-2))
        room = kept_terms(self._family, len(self._sample)) if read == self._on_sample else 0
        gram = block_of(self._gram, kept, kept) if 0 < len(self._gram) <= room else _NO_GRAM
        with memory_scope():
            claim_memory(8 * len(terms.signs) * (6 * len(terms.signs) + 1_024 + 4 * self._n_groups))
            for step in range(_MAX_STEPS):
                work = partial(
                    newton_sums, fit, self._basis.tables, terms.factors, self._n_groups, len(gram)
                )
                sums = NewtonSums(*(each / unit for each in read(work, NewtonSums.merged)))
                gram = sums.whole_gram(gram)
                moved, reach = self._step(
                    sums._replace(gram=gram), weight / unit, _LATER_ROUNDS if step else rounds
                )
                information = float(gram[0, 0] * unit / weight)
                moved += sum(self._step_levels(read, at) for at in range(len(self._apart)))
                is_following = self._limit_residuals()
                if reach > _STALE:
                    gram = _NO_GRAM
                    if not self._has_curves:  # Most of the first terms have fallen away by now.
                        self._choose(self._noise(weight) / 4)
                elif moved < _SETTLED * self._freedom and not is_following:
                    break
        self._information = information
        self._gram = gram if len(gram) <= room else _NO_GRAM

    def _choose(self, noise: float) -> Ints:
        kept = self._terms.choose(noise, self._most_terms)
        self._move(self._terms.coefficients, self._fit.constant)
        return kept

    def _within_groups(self, sums: NewtonSums) -> tuple[Floats, Floats]:
        """Less what each group's own level explains, as in generalized least squares.

        Or a column that is constant within groups would be credited with their chance differences.
        """
        if not self._n_groups:
            return sums.along_residual, sums.gram
        residuals, weights = sums.by_group[:2]
        # The first dispersion includes the differences between groups.
        within = (
            (sums.along_residual[0] - residuals**2 @ (1 / np.maximum(weights, 1e-300)))
            / sums.gram[0, 0]
            * self._information
        )
        dispersion = (
            1.0 if self._family.name == "binomial" else max(within, 1e-3 * self._dispersion)
        )
        variance = shrink_levels(
            residuals, weights, self._dispersion / self._information, dispersion
        )[2]
        shared = sums.by_group / np.sqrt(weights + dispersion / variance)
        return sums.along_residual - shared @ shared[0], sums.gram - shared[1:] @ shared[1:].T

    def _step(self, sums: NewtonSums, n_rows: float, rounds: int) -> tuple[float, float]:
        """Returns how far it moved the fit: in squares over the dispersion, and in any row."""
        terms, (along, gram) = self._terms, self._within_groups(sums)
        pearson, gradient = along[0], along[1:]
        old, apart = terms.coefficients, sum(self._level_freedom.values())
        # A binomial target's dispersion is known.
        n_left = None if self._family.name == "binomial" else max(n_rows - apart, 0.1 * n_rows)
        linear = gradient + gram @ old
        squares = pearson + old @ (gradient + linear)
        dispersion = self._dispersion if n_left else 1.0
        found = smooth(
            gram,
            linear,
            squares,
            terms.prior,
            terms.signs,
            dispersion,
            n_left,
            rounds,
        )
        change, reach = found.coefficients - old, 0.0
        if not isinstance(self._family, Gaussian):
            # Where the information is small, a whole step can overshoot by hundreds.
            steps = self._fit.values * 0
            terms.write(change, self._basis, self._fit.layout[len(self._apart) :], steps)
            reach = float(
                np.abs(look_up(self._basis.located, self._fit.layout, steps) + change[0]).max()
            )
            change *= _LONGEST / max(reach, _LONGEST)
        self._move(np.append(0.0, (old + change)[1:]), self._fit.constant + change[0])
        self._dispersion, self._freedom = found.dispersion, found.freedom + apart
        return float(change @ gram @ change / found.dispersion), reach

    def _move(self, coefficients: Floats, constant: float) -> None:
        self._terms.coefficients, self._fit.constant = coefficients, float(constant)
        self._terms.write(
            coefficients, self._basis, self._fit.layout[len(self._apart) :], self._fit.values
        )

    def _step_levels(self, read: Callable[[Work, Merge], Any], block: int) -> float:
        fit, axis = self._fit, self._apart[block][0]
        effects = fit.values[fit.layout[block, 2] : fit.layout[block + 1, 2]]
        scores, weights = read(partial(level_sums, fit, axis, len(effects)), add) / self._unit
        found, mean, self._level_variances[axis], self._level_freedom[axis] = shrink_levels(
            scores + weights * effects, weights, self._level_variances[axis], self._dispersion
        )
        change = found + mean - effects
        # With a link, one step can overshoot far for a level whose few rows are surprising.
        change = change if isinstance(self._family, Gaussian) else change.clip(-1.5, 1.5)
        effects += change - mean
        fit.constant += mean
        effects[weights == 0] = np.average(effects, weights=weights)
        return float(weights @ change**2 / self._dispersion)
