"""Cross-validation from end to end: trace every curve, then choose."""

from dataclasses import dataclass

import numpy as np

from service.compiled import Floats
from service.regression.curves import Curve, trace_curves
from service.regression.recipe import Search, Selection
from service.regression.sample import Sample
from service.regression.study import Study
from service.work import stage


@dataclass
class Choice:
    """One point on one curve."""

    study: Study
    curve: Curve
    step: int

    @property
    def alpha(self) -> float:
        return float(self.curve.alphas[self.step])

    @property
    def mean_mse(self) -> float:
        return float(self.curve.mean_mse[self.step])

    @property
    def se_mse(self) -> float:
        return float(self.curve.se_mse[self.step])

    def residuals(self) -> tuple[Floats, Floats]:
        """The held-out residuals of the excerpt's rows, and their weights."""
        excerpt, cells = self.study.sample.excerpt, self.study.test_cells
        rows = excerpt.order[excerpt.starts[cells[0]] : excerpt.starts[cells[-1] + 1]]
        return np.concatenate(
            [block[:, self.step] for block in self.curve.residuals]
        ), excerpt.weights[rows]


@dataclass
class Validation:
    # The lowest point of every curve, in the order that the curves were asked for.
    lowest: list[Choice]
    best: Choice
    one_se: Choice
    selection: Selection

    @property
    def chosen(self) -> Choice:
        return self.best if self.selection == "min" else self.one_se


def cross_validate(sample: Sample, search: Search) -> Validation:
    penalized = any(family.method != "ols" for family in search.families)
    # Every expansion is checked against the limits before any is fitted.
    studies = [Study.of(sample, degree, penalized) for degree in search.degrees]
    lowest = []
    for at, (degree, study) in enumerate(zip(search.degrees, studies, strict=True)):
        with stage(at / len(studies), (at + 1) / len(studies)):
            curves = trace_curves(study, degree, search)
        lowest += [Choice(study, curve, int(curve.mean_mse.argmin())) for curve in curves]
    # Errors at the level of rounding are ties, which go to the lowest degree.
    floor = 1e-24 * studies[0].whole.problem.scaling.scale[-1] ** 2
    best = min(lowest, key=lambda choice: (max(choice.mean_mse, floor), choice.curve.degree))
    return Validation(lowest, best, _one_se(lowest, best), search.selection)


def _one_se(lowest: list[Choice], best: Choice) -> Choice:
    """Within one standard error of the best: the lowest degree, then the strongest penalty."""
    ceiling = best.mean_mse + best.se_mse
    simplest = min(
        (choice for choice in lowest if choice.mean_mse <= ceiling),
        key=lambda choice: (
            choice.curve.degree,
            choice.curve.family.method == "ols",
            choice.mean_mse,
        ),
    )
    return Choice(
        simplest.study, simplest.curve, int((simplest.curve.mean_mse <= ceiling).argmax())
    )
