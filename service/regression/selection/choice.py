"""Cross-validation from end to end: trace every curve, then choose."""

from dataclasses import dataclass, replace

import numpy as np

from service.arrays import Floats, Ints
from service.regression.data.splits import FoldRange
from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.estimation.factory import make_fitter
from service.regression.estimation.fitter import Curve, Fitter
from service.regression.selection.curves import trace_curves
from service.regression.spec import Candidate, Search
from service.runtime.work import stage


@dataclass
class Choice:
    """One point on one curve."""

    fitter: Fitter | AdditiveFitter
    degree: int
    curve: Curve
    step: int

    @property
    def alpha(self) -> float:
        return float(self.curve.alphas[self.step])

    @property
    def candidate(self) -> Candidate:
        return Candidate(self.curve.estimator, self.degree, self.alpha)

    @property
    def mean_loss(self) -> float:
        return float(self.curve.deviance.mean[self.step])

    @property
    def se_loss(self) -> float:
        return float(self.curve.deviance.se[self.step])

    @property
    def held_out_rows(self) -> Ints:
        """The rows of the subsample that some fold held out, in the order of the folds."""
        data = self.fitter.data
        return data.subsample.index(FoldRange(data.test_folds[0], data.test_folds[-1] + 1))

    def held_out(self) -> tuple[Floats, Floats, Floats]:
        """The subsample's held-out predictions, with their targets and weights."""
        data, rows = self.fitter.data, self.held_out_rows
        residuals = np.concatenate([block[:, self.step] for block in self.curve.residuals])
        return (
            data.subsample.y[rows] - residuals,
            data.subsample.y[rows],
            data.subsample.weights[rows],
        )


@dataclass
class CrossValidation:
    search: Search
    # The lowest point of every curve, in the order that the curves were asked for.
    lowest: list[Choice]
    best: Choice
    one_se: Choice

    @property
    def compares_scales(self) -> bool:
        return len({choice.fitter.data.family for choice in self.lowest}) > 1

    @property
    def chosen(self) -> Choice:
        return self.best if self.search.selection == "min" else self.one_se


def cross_validate(data: TrainingData, search: Search) -> CrossValidation:
    penalized = any(estimator.has_penalty for estimator in search.estimators)
    # Every expansion is checked against the limits before any is fitted.
    fitters = [make_fitter(data, degree, penalized) for degree in search.degrees]
    lowest = []
    for at, (degree, fitter) in enumerate(zip(search.degrees, fitters, strict=True)):
        with stage(at / len(fitters), (at + 1) / len(fitters)):
            curves = trace_curves(fitter, search)
        lowest += [
            Choice(fitter, degree, each, int(each.deviance.mean.argmin())) for each in curves
        ]
    # Losses as small as rounding are ties, which go to the lowest degree.
    floor = 1e-24 * fitters[0].null_loss
    best = min(lowest, key=lambda choice: (max(choice.mean_loss, floor), choice.degree))
    return CrossValidation(search, lowest, best, _one_se(lowest, best))


def _one_se(lowest: list[Choice], best: Choice) -> Choice:
    """Within one standard error of the best: the lowest degree, then the strongest penalty."""
    ceiling = best.mean_loss + best.se_loss
    simplest = min(
        (choice for choice in lowest if choice.mean_loss <= ceiling),
        key=lambda choice: (
            choice.degree,
            not choice.curve.estimator.has_penalty,
            choice.mean_loss,
        ),
    )
    return replace(simplest, step=int((simplest.curve.deviance.mean <= ceiling).argmax()))
