"""Refitting a set of candidates on any rows, as the learning curve and bias-variance both do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from service.arrays import Floats, Ints
from service.features.raw_units import RawUnits
from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.estimation.design import Design
from service.regression.estimation.factory import make_fitter
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.predictors import Errors
from service.regression.selection.auto import compare
from service.regression.selection.choice import cross_validate
from service.regression.selection.grids import descending
from service.regression.spec import ADDITIVE, Candidate, Estimator, FitSpec, FoldSpec, Search
from service.solver.families import Family
from service.solver.rows import Rows
from service.table import Source

IN_MEMORY = "Diagnostics resample rows, which needs them all in memory"


@dataclass(frozen=True)
class Sweep:
    """One estimator and degree, at descending alphas."""

    estimator: Estimator
    degree: int
    alphas: Floats
    # The scale that `auto` chose, and for an additive model how many rounds.
    family: Family | None = None
    n_rounds: int = 0

    @property
    def penalized(self) -> bool:
        return bool(self.alphas[0] > 0)


def choose_sweeps(
    source: Source, spec: FitSpec, fold_spec: FoldSpec, search: Search
) -> list[Sweep]:
    """A sweep for each degree. What was left open is chosen by cross-validation, once."""
    (estimator, *others), alphas = search.estimators, search.alphas
    if ADDITIVE in search.estimators:
        best = compare(TrainingData.of(source, spec, fold_spec), search).best
        n_rounds = best.fitter.best.number if isinstance(best.fitter, AdditiveFitter) else 0
        return [
            Sweep(
                best.curve.estimator, 1, np.array([best.alpha]), best.fitter.data.family, n_rounds
            )
        ]
    if not others and (not estimator.has_penalty or alphas is not None):
        return [Sweep(estimator, degree, descending(alphas or [0.0])) for degree in search.degrees]
    lowest = cross_validate(TrainingData.of(source, spec, fold_spec), search).lowest
    chosen = [
        min((each for each in lowest if each.degree == degree), key=lambda each: each.mean_loss)
        for degree in search.degrees
    ]
    return [Sweep(each.curve.estimator, each.degree, np.array([each.alpha])) for each in chosen]


class Refit(NamedTuple):
    """One sweep, fitted again."""

    design: Design
    errors: Errors
    # Raw coefficients, of shape (alphas, terms).
    coefficients: Callable[[], Floats]


class Refitter:
    def __init__(self, data: TrainingData, sweeps: Sequence[Sweep]) -> None:
        data.load(IN_MEMORY)
        family = sweeps[0].family
        self.data, self.sweeps = (
            data.under(family) if family and family != data.family else data,
            sweeps,
        )
        self.batch = self.data.in_memory
        # All rows fix a linear model's terms, so that every refit has the same ones.
        self._fitters = [
            None
            if each.estimator == ADDITIVE
            else make_fitter(self.data, each.degree, each.penalized)
            for each in sweeps
        ]
        self.term_names = [fitter.design.term_names() if fitter else [] for fitter in self._fitters]
        self.candidates = [
            Candidate(sweep.estimator, sweep.degree, alpha)
            for sweep in sweeps
            for alpha in sweep.alphas.tolist()
        ]
        # Small fits spend their time in the interpreter, where threads only hinder each other.
        self.parallel = len(self.batch.order) * len(data.columns.names) > 100_000

    def refit(self, train: Ints, test: Ints, weights: Floats | None = None) -> list[Refit]:
        """For each sweep. Everything is learned again from the `train` rows."""
        data = self.data.regrouped(train, test, weights)
        return [
            _additive(data, sweep) if fitter is None else _linear(fitter.on(data), sweep)
            for fitter, sweep in zip(self._fitters, self.sweeps, strict=True)
        ]


def _linear(fitter: Fitter, sweep: Sweep) -> Refit:
    path, design = fitter.path(sweep.estimator, sweep.alphas), fitter.design
    return Refit(
        design,
        partial(fitter.errors, path),
        lambda: RawUnits(design.encoder).of_path(path, fitter.scaling).T,
    )


def _additive(data: TrainingData, sweep: Sweep) -> Refit:
    """Its knots move with the rows, so it has no coefficients to compare."""
    fitter = AdditiveFitter(data)
    predictor = fitter.fit(sweep.n_rounds).predictor

    def errors(rows: Rows) -> tuple[Floats, Floats]:
        residuals, deviances = predictor.errors(rows)
        return residuals[:, None], deviances[:, None]

    return Refit(fitter.design, errors, lambda: np.zeros((1, 0)))
