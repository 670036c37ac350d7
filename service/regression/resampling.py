"""Refitting a set of candidates on any rows, as the learning curve and bias-variance both do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.arrays import Floats, Ints
from service.regression.data.training_data import TrainingData
from service.regression.estimation.factory import make_fitter
from service.regression.estimation.fitter import Fitter
from service.regression.selection.choice import cross_validate
from service.regression.selection.grids import descending
from service.regression.spec import Candidate, Estimator, FitSpec, FoldSpec, Search
from service.solver.penalty import Path
from service.table import Source

IN_MEMORY = "Diagnostics resample rows, which needs them all in memory"


@dataclass(frozen=True)
class Sweep:
    """One estimator and degree, at descending alphas."""

    estimator: Estimator
    degree: int
    alphas: Floats

    @property
    def penalized(self) -> bool:
        return bool(self.alphas[0] > 0)


def choose_sweeps(
    source: Source, spec: FitSpec, fold_spec: FoldSpec, search: Search
) -> list[Sweep]:
    """A sweep for each degree. What was left open is chosen by cross-validation, once."""
    (estimator, *others), alphas = search.estimators, search.alphas
    if not others and (not estimator.has_penalty or alphas is not None):
        return [Sweep(estimator, degree, descending(alphas or [0.0])) for degree in search.degrees]
    lowest = cross_validate(TrainingData.of(source, spec, fold_spec), search).lowest
    chosen = [
        min((each for each in lowest if each.degree == degree), key=lambda each: each.mean_loss)
        for degree in search.degrees
    ]
    return [Sweep(each.curve.estimator, each.degree, np.array([each.alpha])) for each in chosen]


class Refitter:
    def __init__(self, data: TrainingData, sweeps: Sequence[Sweep]) -> None:
        self.data, self.sweeps = data, sweeps
        self.batch = data.load(IN_MEMORY)
        # All rows fix the terms, so that every refit has the same ones.
        self.fitters = [make_fitter(data, sweep.degree, sweep.penalized) for sweep in sweeps]
        self.candidates = [
            Candidate(sweep.estimator, sweep.degree, alpha)
            for sweep in sweeps
            for alpha in sweep.alphas.tolist()
        ]
        # Small fits spend their time in the interpreter, where threads only hinder each other.
        self.parallel = len(self.batch.order) * len(data.columns.names) > 100_000

    def refit(
        self, train: Ints, test: Ints, weights: Floats | None = None
    ) -> list[tuple[Fitter, Path]]:
        """For each sweep. Everything is learned again from the `train` rows."""
        data = self.data.regrouped(train, test, weights)
        fitters = [fitter.on(data) for fitter in self.fitters]
        return [
            (fitter, fitter.path(sweep.estimator, sweep.alphas))
            for fitter, sweep in zip(fitters, self.sweeps, strict=True)
        ]
