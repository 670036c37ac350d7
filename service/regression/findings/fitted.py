"""What the checks look at, and how they name columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ridgeline.wording import headline_error, plainly
from service.arrays import Floats
from service.errors import listed
from service.model.model import Finding, Metrics
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.estimation.design import Design
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.fitter import Fitter
from service.regression.selection.choice import CrossValidation
from service.runtime.caching import cached_property
from service.solver.families import Family, Gaussian
from service.solver.rows import Rows

_MAX_NAMED = 1_000
MAX_FINDINGS_OF_A_KIND = 20


@dataclass
class Fitted:
    fitter: Fitter | AdditiveFitter
    estimate: Estimate
    alpha: float
    cv: CrossValidation | None
    # Training rows of the subsample, and their linear predictor.
    rows: Rows
    linear: Floats

    @property
    def alpha_was_given(self) -> bool:
        return self.alpha > 0 and self.cv is None

    @property
    def held_out(self) -> tuple[float, int] | None:
        """The deviance on rows that the fit did not see, and their number.

        A hold-out is preferred.
        """
        train, test = self.train, self.estimate.scores.test
        if self.cv and not (test and test.n > train.n / 10):
            return self.cv.chosen.mean_loss, train.n
        return (test.mean_deviance, test.n) if test else None

    def quoted(self, deviance: float) -> str:
        """A mean deviance in the units that the report shows."""
        is_rounding = deviance < 1e-20 * self.fitter.null_loss
        measure, error = headline_error(self.family.name, 0 if is_rounding else deviance)
        return plainly(error) + f" in {measure.removeprefix('mean ')}" * (
            self.family.name != "gaussian"
        )

    @property
    def family(self) -> Family:
        return self.estimate.predictor.family

    @cached_property
    def explained(self) -> float | None:
        """The share of the deviance; for squared error, R². None for a constant target."""
        if isinstance(self.family, Gaussian) or self.train.r2 is None:
            return self.train.r2
        null_loss = self.fitter.null_loss
        return 1 - self.train.mean_deviance / null_loss if null_loss > 0 else None

    @property
    def design(self) -> Design:
        return self.fitter.design

    @property
    def train(self) -> Metrics:
        return self.estimate.scores.train

    @cached_property
    def standardized(self) -> Floats:
        """By term of the design. For an additive model, each has its column's importance."""
        if isinstance(self.fitter, Fitter):
            return self.estimate.slopes * self.fitter.scaling.scale[:-1]
        sizes = self.estimate.importances
        return np.array([sizes.get(frozenset(names), 0.0) for names in self.design.term_sources()])


def naming(code: str, message: str, names: Iterable[str]) -> Finding:
    distinct: Sequence[str] = list(dict.fromkeys(names))[:_MAX_NAMED]
    return Finding(code, message.replace("{}", listed(distinct)), list(distinct))
