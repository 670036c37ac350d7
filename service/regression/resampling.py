"""Refitting a set of candidates on any rows, as the learning curve and bias-variance both do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from service.compiled import Floats, Ints
from service.regression.recipe import Family, Folding, Recipe, Search
from service.regression.sample import Sample
from service.regression.selection import cross_validate
from service.regression.study import Study
from service.regression.training import Training
from service.solver.penalty import Path
from service.table import Source

IN_MEMORY = "Diagnostics resample rows, which needs them all in memory"


@dataclass(frozen=True)
class Sweep:
    """One family and degree, at descending alphas."""

    family: Family
    degree: int
    alphas: Floats

    @property
    def penalized(self) -> bool:
        return bool(self.alphas[0] > 0)


@dataclass(frozen=True)
class Setting:
    family: Family
    degree: int
    alpha: float


def settle(source: Source, recipe: Recipe, folding: Folding, search: Search) -> list[Sweep]:
    """A sweep for each degree. What was left open is chosen by cross-validation, once."""
    (family, *others), alphas = search.families, search.alphas
    if not others and (family.method == "ols" or alphas is not None):
        grid = np.unique(alphas or [0.0])[::-1].astype(np.float64)
        return [Sweep(family, degree, grid) for degree in search.degrees]
    lowest = cross_validate(Sample.of(source, recipe, folding), search).lowest
    chosen = [
        min(
            (choice for choice in lowest if choice.curve.degree == degree),
            key=lambda choice: choice.mean_mse,
        )
        for degree in search.degrees
    ]
    return [Sweep(each.curve.family, each.curve.degree, np.array([each.alpha])) for each in chosen]


class Refitter:
    def __init__(self, sample: Sample, sweeps: Sequence[Sweep]) -> None:
        self.sample, self.sweeps = sample, sweeps
        self.frame = sample.load(IN_MEMORY)
        # Studies of all rows fix the terms, so that every refit has the same ones.
        self.studies = [Study.of(sample, sweep.degree, sweep.penalized) for sweep in sweeps]
        self.settings = [
            Setting(sweep.family, sweep.degree, alpha)
            for sweep in sweeps
            for alpha in sweep.alphas.tolist()
        ]
        # Small fits spend their time in the interpreter, where threads only hinder each other.
        self.parallel = len(self.frame.order) * len(sample.columns.names) > 100_000

    def refit(
        self, train: Ints, test: Ints, weights: Floats | None = None
    ) -> list[tuple[Training, Path]]:
        """For each sweep. Everything is learned again from the `train` rows."""
        sample, results = self.sample.regrouped(train, test, weights), []
        for sweep, study in zip(self.sweeps, self.studies, strict=True):
            whole = Study(sample, study.blueprint, sweep.penalized, study.gappy).whole
            results.append((whole, whole.path(sweep.family, sweep.alphas)))
        return results
