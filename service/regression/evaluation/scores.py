"""A model's errors on new rows, summed batch by batch."""

from dataclasses import dataclass, field, replace
from math import sqrt

import numpy as np

from service.arrays import Floats, Mask
from service.columns.values import Values
from service.errors import InvalidError
from service.model import intervals
from service.model.model import Metrics, Model
from service.model.prediction import Predictions, Predictor, PredictSpec
from service.regression.estimation.metrics import ErrorSums
from service.solver.families import GAUSSIAN

COVERAGE = 0.9
# The area under the ROC curve is exact up to this many distinct predictions.
_RANKED_ROWS = 1 << 21


@dataclass
class Mean:
    """A weighted mean over independent rows, and its standard error."""

    # Rows, then the sums of w, w·x, w², w²·x and w²·x².
    sums: Floats = field(default_factory=lambda: np.zeros(6))

    @classmethod
    def of(cls, x: Floats, weights: Floats) -> "Mean":
        weighted = weights * x
        products = (weights @ weights, weights @ weighted, weighted @ weighted)
        return cls(np.array([len(x), weights.sum(), weighted.sum(), *products]))

    def __add__(self, other: "Mean") -> "Mean":
        return Mean(self.sums + other.sums)

    @property
    def value(self) -> float:
        return float(self.sums[2] / self.sums[1])

    @property
    def effective_rows(self) -> float:
        return float(self.sums[1] ** 2 / self.sums[3])

    @property
    def se(self) -> float | None:
        n, weight, _, squares, products, spread = self.sums
        spread = spread - 2 * self.value * products + self.value * self.value * squares
        if not np.isfinite(spread):  # One row outweighs all others.
            return abs(self.value)
        return sqrt(max(spread, 0) * n / (n - 1)) / float(weight) if n > 1 else None


@dataclass
class Scored:
    """One batch, for the rows that have a target."""

    errors: ErrorSums
    deviance: Mean
    covered: Mean | None
    # By row of the whole batch, with NaN where there is no target.
    deviances: Floats
    squared_errors: Floats


def score(
    predictor: Predictor, values: Values, found: Predictions, y: Floats, weights: Floats, kept: Mask
) -> Scored:
    model, eta = predictor.model, found.linked
    assert eta is not None
    family, y = model.loss, np.where(kept, y, np.nan)
    deviances, is_covered = family.deviance(y, eta), _covered(predictor, values, found, y)
    rows = slice(None) if kept.all() else kept
    own, centre = weights[rows], float(family.mean(np.array(model.explained_baseline)))
    errors = ErrorSums.of(
        family, y[rows], eta[rows], own, own * deviances[rows], centre * _is_centred(model)
    )
    covered = None if is_covered is None else Mean.of(is_covered[rows].astype(float), own)
    squared = deviances if family == GAUSSIAN else (y - found.values) ** 2
    return Scored(errors, Mean.of(deviances[rows], own), covered, deviances, squared)


class Totals:
    def __init__(self, model: Model) -> None:
        self._model, self._errors, self._unranked = model, list[ErrorSums](), 0
        self.deviance = Mean()
        self.covered: Mean | None = None

    def add(self, scored: Scored) -> None:
        self.deviance += scored.deviance
        if scored.covered is not None:
            self.covered = scored.covered + (self.covered or Mean())
        errors = scored.errors
        if errors.outcomes:
            errors.outcomes = replace(errors.outcomes, buckets=_RANKED_ROWS)
        # Merging ranks all the rows again, so it waits until many have come.
        self._errors.append(errors)
        self._unranked += len(scored.deviances)
        if self._unranked > _RANKED_ROWS:
            self._errors, self._unranked = [ErrorSums.merged(*self._errors)], 0

    def metrics(self) -> Metrics | None:
        """None if the errors are too large for a float."""
        try:
            found = ErrorSums.merged(*self._errors).metrics(_is_centred(self._model))
        except InvalidError:
            return None
        return found if np.isfinite([found.mse, found.mean_deviance]).all() else None


def _is_centred(model: Model) -> bool:
    return model.fit_intercept or model.loss != GAUSSIAN


def _covered(predictor: Predictor, values: Values, found: Predictions, y: Floats) -> Mask | None:
    """Whether each target lies in its row's interval. None if the model has none so wide."""
    model = predictor.model
    if not intervals.are_exact(model):
        try:
            lower, upper = intervals.conformal_bounds(model, COVERAGE, found.values)
        except InvalidError:
            return None
        return (lower <= y) & (y <= upper)
    assert found.linked is not None
    lower, upper = intervals.narrowest_bounds(model, COVERAGE, found.linked - model.log_factor)
    rest = np.flatnonzero((y < lower) | (y > upper))
    lower[rest], upper[rest] = predictor.apply(
        values.take(rest), PredictSpec(COVERAGE, linked=True)
    ).bounds  # type: ignore[misc]
    return (lower <= y) & (y <= upper)
