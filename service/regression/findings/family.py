"""A target that does not suit its family, or that the terms split perfectly."""

from collections.abc import Iterator

import numpy as np

from service.arrays import Floats
from service.model.model import Finding
from service.regression.estimation.inference.spread import is_overdispersed
from service.regression.findings.fitted import Fitted, naming
from service.solver.families import GAUSSIAN, Poisson

_ROWS = 30


def separation(fitted: Fitted) -> Finding | None:
    estimate, train = fitted.estimate, fitted.train
    if estimate.separated:
        sources = fitted.design.term_sources()
        outcome = "one label only" if fitted.family.name == "binomial" else "only zeros"
        return naming(
            "separation",
            f"Some rows with {outcome} can be picked out exactly from {{}}, so those coefficients "
            "have "
            "no finite best value: their sizes mean nothing, and they get no standard errors. "
            "Use a "
            "penalty (`method: ridge`), merge rare levels, or `exclude` a column that gives the "
            "target away.",
            (name for term in estimate.separated for name in sources[term]),
        )
    if train.auc is None or train.auc < 1 - 1e-12 or train.n < 10 * estimate.model_freedom:
        return None
    sizes, sources = np.abs(fitted.standardized), fitted.design.term_sources()
    return naming(
        "separation",
        "The labels can be told apart exactly, mainly from {}, so only the penalty limits the "
        "coefficients. If they are known only afterwards, name them in `exclude` and fit again.",
        (name for term in np.flatnonzero(sizes >= sizes.max() / 3) for name in sources[term]),
    )


def about_family(fitted: Fitted) -> Iterator[Finding]:
    rows, spec, predictor = fitted.rows, fitted.design.data.spec, fitted.estimate.predictor
    if len(rows) < _ROWS or (fitted.cv and fitted.cv.compares_scales):
        return
    if advice := _better_family(fitted):
        yield Finding("wrong_family", advice, [spec.target])
        return
    counts = spec.weight_kind == "frequency"
    if not isinstance(fitted.family, Poisson) or not (counts or np.ptp(rows.weights) == 0):
        return
    means = predictor.means(rows)
    ratio = np.average((rows.y - means) ** 2 / (1 + means), weights=rows.weights) / np.average(
        means / (1 + means), weights=rows.weights
    )
    if ratio > 1.2 and is_overdispersed(predictor, rows, counts):
        inference = fitted.estimate.inference
        errors = (
            "The classical standard errors are too small: leave `covariance` out."
            if inference and inference.covariance == "classical"
            else "The predictions hold, and so do any standard errors and intervals given here."
        )
        yield Finding(
            "overdispersion",
            f"The counts vary {ratio:.1f} times as much as Poisson counts do. {errors} A missing "
            "column or exposure may be the cause.",
            [spec.target],
        )


def _better_family(fitted: Fitted) -> str | None:
    family, y, (low, high) = fitted.family, fitted.rows.target, fitted.estimate.scores.y_range
    if family.name == "binomial" or low < 0 or low == high:
        return None
    is_whole, spec = bool((y == np.floor(y)).all()), fitted.design.data.spec
    if (low, high) == (0, 1) and is_whole and spec.exposure_column is None:
        return (
            "The target is only ever 0 or 1. Set `family` to `binomial` to predict its probability."
        )
    amounts = (
        "`family` to `gamma`, or `target_transform` to `log`" if low else "`family` to `tweedie`"
    )
    if isinstance(family, Poisson) and not is_whole and np.ptp(fitted.rows.weights) == 0:
        return f"The target is not a count: it has fractions. For an amount, set {amounts}."
    if family != GAUSSIAN or _skewness(y) < 1 or (fitted.explained or 0) > 0.99:
        return None
    predicted = fitted.estimate.predictor.means(fitted.rows)
    thirds = np.array_split(np.abs(y - predicted)[np.argsort(predicted)], 3)
    if (negative := np.mean(predicted < 0)) > 0.01:
        sign = f"{negative:.0%} of its predictions are negative"
    elif thirds[2].mean() > 2.5 * thirds[0].mean():
        sign = "the errors grow with the prediction"
    else:
        return None
    remedy = "`family` to `poisson`" if is_whole and low == 0 else amounts
    return f"The target is skewed and never negative, but {sign}. Set {remedy}."


def _skewness(y: Floats) -> float:
    deviations = (y - y.mean()) / (np.ptp(y) or 1.0)
    squares = deviations**2
    return float(squares @ deviations / len(y) / max(squares.mean(), 1e-100) ** 1.5)
