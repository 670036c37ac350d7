"""One training set's additive model, learned in rounds: the curves first, and then more and more pairs.

Rounds use a sample of the rows, which for most tables is all of them. If it is not, the terms that
they chose are fitted once more on every row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from service.arrays import Floats
from service.features.additive import NO_AXIS, Located
from service.regression.estimation.additive.basis import Basis
from service.regression.estimation.additive.pairs import next_pairs
from service.regression.estimation.additive.sums import (
    AdditivePredictor,
    level_sums,
    log_totals,
    newton_sums,
)
from service.regression.estimation.additive.terms import Block, Terms
from service.regression.estimation.design import Design
from service.runtime.work import claim_memory, memory_scope
from service.solver.families import Gaussian, LogGaussian
from service.solver.rows import Rows
from service.solver.smoothing import shrink_levels, smooth

Work = Callable[[Rows, Located], Any]
Merge = Callable[[Any, Any], Any]

_MAX_STEPS = 12
# The most terms in play: for the curves, more with each round of pairs, and with pairs in all.
_CURVE_TERMS, _ROUND_TERMS, _TERMS = 2_000, 300, 1_200
# Updates of the penalties: in the first step of the curves, of the pairs, and in each later step.
_CURVE_ROUNDS, _PAIR_ROUNDS, _LATER_ROUNDS = 6, 3, 1
# A residual is limited to this many times the size that this share of them stay under.
_WILD, _USUAL = 3.0, 0.97
# A fit has settled when a step moves it by less than this share of its own noise.
_SETTLED = 0.02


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
        self._sampled = float(sample.weights.sum())
        # The categories that are fitted apart come first among the tables.
        self._apart = [(at, NO_AXIS) for at in basis.apart]
        layout = basis.place.locator.layout(self._apart)
        self._fit = AdditivePredictor(
            self._family, basis.place, layout, np.zeros(layout[-1, 2]), self._start()
        )
        self._limit_residuals()
        _, score, information = self._fit.working(sample, basis.located)
        self._dispersion = float(np.average(score**2 / information, weights=sample.weights))
        self._information = float(np.average(information, weights=sample.weights))
        self._level_variances = dict.fromkeys(basis.apart, self._dispersion / self._information / 4)
        self._freedom, self._level_freedom = 1.0, dict.fromkeys(basis.apart, 0.0)
        self._has_noise = bool(np.ptp(score) > 0) and self._dispersion > 0
        self._has_curves, self._most_terms = False, _CURVE_TERMS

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
                self._most_terms = min(np.count_nonzero(terms.coefficients) + _ROUND_TERMS, _TERMS)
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
        if isinstance(self._family, LogGaussian):
            targets, fitted = read(partial(log_totals, fit), add)
            fit.log_factor = float(np.log(targets / fitted))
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
        # A little of each outcome keeps it finite where the rows have only one.
        mean = np.average(rows.y, weights=rows.weights, keepdims=True)
        if not np.isfinite(self._family.link(mean)).all():
            mean = (len(rows) * mean + 0.5) / (len(rows) + 1)
        offset = 0.0 if rows.offsets is None else np.quantile(rows.offsets, 0.75)
        return float(self._family.link(mean)[0] - offset)

    def _limit_residuals(self) -> None:
        """Huber's rule, set so wide that only wild rows meet it."""
        if self._family.name == "binomial":
            return
        _, score, information = replace(self._fit, limit=np.inf).working(
            self._sample, self._basis.located
        )
        # Among mostly zeros, every other target would look wild.
        sizes = np.abs(score / np.sqrt(information))[self._sample.target != 0]
        self._fit.limit = (
            _WILD * float(np.quantile(sizes, _USUAL)) if len(sizes) > 20 and sizes.any() else np.inf
        )
        self._fit.limit = self._fit.limit or np.inf

    def _pairs(self, max_pairs: int) -> list[Block]:
        basis, terms, sample = self._basis, self._terms, self._sample
        used = np.unique(terms.prior.blocks[terms.coefficients != 0]).tolist()
        room = max_pairs - sum(terms.blocks[at][1] != NO_AXIS for at in used)
        if room <= 0:
            return []
        sizes = dict(
            zip(
                (basis.column_of(block[0]) for block in terms.blocks[: len(basis.mains)][::-1]),
                terms.prior.sizes[:, : len(basis.mains)].max(axis=0)[::-1].tolist(),
                strict=True,
            )
        )
        sides = sorted(basis.sides, key=lambda at: -sizes.get(basis.column_of(at), 0.0))
        scores = sample.weights * self._fit.working(sample, basis.located)[1]
        return next_pairs(basis, sides, scores, set(terms.blocks), room, self._noise(self._sampled))

    def _settle(self, read: Callable[[Work, Merge], Any], weight: float, rounds: int) -> None:
        """Newton steps on the rows that `read` visits, with the penalties learned along the way."""
        terms, fit, unit = self._terms, self._fit, self._unit
        layout = self._basis.place.locator.layout(self._apart + terms.blocks)
        fit.layout, fit.values = (
            layout,
            np.append(fit.values, np.zeros(layout[-1, 2] - len(fit.values))),
        )
        # The first dispersion is the whole target's, so the curves keep terms that it would rule
        # out.
        terms.choose(self._noise(weight) * (1 if self._has_curves else 1e-3), self._most_terms)
        self._move(terms.coefficients, fit.constant)
        is_gaussian, before = isinstance(self._family, Gaussian), None
        with memory_scope():
            claim_memory(8 * (6 * len(terms.signs) ** 2 + 1_024 * len(terms.signs)))
            moved = np.inf
            for step in range(_MAX_STEPS):
                # The information changes little once the steps are small.
                with_gram = not step or (
                    not is_gaussian
                    and moved > 0.02 * weight / unit * self._information / self._dispersion
                )
                sums, measured = read(
                    partial(newton_sums, fit, self._basis.tables, terms.factors, with_gram),
                    _add_both,
                )
                if before is not None and not sums[0] <= 1.1 * before[0]:
                    self._move((before[1] + terms.coefficients) / 2, (before[2] + fit.constant) / 2)
                    continue
                if with_gram:
                    gram = measured / unit
                before = None if is_gaussian else (sums[0], terms.coefficients, fit.constant)
                moved = self._step(
                    gram, sums[1:] / unit, weight / unit, _LATER_ROUNDS if step else rounds
                )
                moved += sum(self._step_levels(read, at) for at in range(len(self._apart)))
                self._limit_residuals()
                if moved < _SETTLED * self._freedom:
                    break
        self._information = float(gram[0, 0] * unit / weight)

    def _step(self, gram: Floats, sums: Floats, n_rows: float, rounds: int) -> float:
        """Returns how far it moved the fit, as a sum of squares over the dispersion."""
        terms, pearson, gradient = self._terms, sums[0], sums[1:]
        old, apart = terms.coefficients, sum(self._level_freedom.values())
        if not terms.blocks:
            self._fit.constant += gradient[0] / gram[0, 0]
            self._dispersion = (
                1.0
                if self._family.name == "binomial"
                else pearson / max(n_rows - apart, 0.1 * n_rows) or self._dispersion
            )
            return float(gradient[0] ** 2 / gram[0, 0] / self._dispersion)
        linear = gradient + gram @ old
        is_binomial = self._family.name == "binomial"
        found = smooth(
            gram,
            linear,
            pearson + old @ (gradient + linear),
            terms.prior,
            terms.signs,
            1.0 if is_binomial else self._dispersion,
            None if is_binomial else max(n_rows - apart, 0.1 * n_rows),
            rounds,
        )
        change = found.coefficients - old
        self._move(
            np.append(0.0, found.coefficients[1:]), self._fit.constant + found.coefficients[0]
        )
        self._dispersion, self._freedom = found.dispersion, found.freedom + apart
        return float(change @ gram @ change / found.dispersion)

    def _move(self, coefficients: Floats, constant: float) -> None:
        self._terms.coefficients, self._fit.constant = coefficients, float(constant)
        self._terms.write(self._basis, self._fit.layout[len(self._apart) :], self._fit.values)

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


def _add_both(left: tuple[Floats, Floats], right: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return left[0] + right[0], left[1] + right[1]
