"""What the checks look at, and how they name columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from service.arrays import Floats
from service.errors import listed
from service.model.model import Finding, Metrics
from service.regression.estimation.design import Design
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.fitter import Fitter
from service.runtime.caching import cached_property
from service.solver.families import Family, Gaussian
from service.solver.rows import Rows

_MAX_NAMED = 1_000
MAX_FINDINGS_OF_A_KIND = 20
# Patterns are sought in this many rows, which is enough for those that matter.
PATTERN_ROWS = 1_000


@dataclass
class Fitted:
    fitter: Fitter
    estimate: Estimate
    alpha: float
    alpha_was_given: bool
    # The loss on rows that the fit did not see, and how many there were.
    held_out: tuple[float, int] | None
    # Training rows of the subsample.
    rows: Rows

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

    def working(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """On the link's scale: the fit, the residuals, and weights that even out their sizes."""
        eta = self.estimate.predictor.linear(rows)
        information = np.maximum(self.family.information(eta), 1e-12)
        score = self.family.derivatives(rows.target, eta)[0]
        return eta, score / information, rows.weights * information

    @property
    def design(self) -> Design:
        return self.fitter.design

    @property
    def train(self) -> Metrics:
        return self.estimate.scores.train

    @cached_property
    def standardized(self) -> Floats:
        return self.estimate.slopes * self.fitter.scaling.scale[:-1]


def naming(code: str, message: str, names: Iterable[str]) -> Finding:
    distinct: Sequence[str] = list(dict.fromkeys(names))[:_MAX_NAMED]
    return Finding(code, message.replace("{}", listed(distinct)), list(distinct))
