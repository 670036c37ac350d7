"""Choosing the kind of model and the target's scale, on the same folds and in the same units."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from service.errors import InvalidError
from service.limits import MAX_ADDITIVE_FOLDS
from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.selection.choice import Choice, CrossValidation, cross_validate
from service.regression.spec import ADDITIVE, Search
from service.runtime.work import stage
from service.solver.families import GAUSSIAN, LogGaussian, Poisson

# Curves are tried on up to this many columns, given this many rows in all and for each column.
_COLUMNS, _ROWS, _ROWS_A_COLUMN = 200, 30, 3
# Beside an additive model, linear ones are left out past this many terms.
_LINEAR_TERMS = 1_500
# Pairs are tried on each scale whose curves alone come within this share of the best.
_IN_REACH = 0.04
# A gain in loss is clear if it is at least the first share and two standard errors. Without the
# wild rows, one will do for a large gain; and a huge one needs none.
_LEAST_GAIN, _LARGE_GAIN, _HUGE_GAIN = 0.003, 0.05, 2.0
_WILD_SHARE = 0.005
# A linear model gives way to the log scale if more of its predictions than this are negative.
_NEGATIVE_SHARE = 0.01


def compare(data: TrainingData, search: Search) -> CrossValidation:
    """Every estimator of the search."""
    if ADDITIVE not in search.estimators:
        return cross_validate(data, search)
    linear = replace(search, estimators=[each for each in search.estimators if each != ADDITIVE])
    if not linear.estimators:
        return _additive([data], search)[0]
    scales, n_rows, n_columns = _scales(data), data.splits.n_train, len(data.columns.names)
    has_curves = (
        n_columns <= _COLUMNS
        and n_rows >= max(_ROWS, _ROWS_A_COLUMN * n_columns)
        and data.splits.n_folds <= MAX_ADDITIVE_FOLDS
    )
    n_levels = sum(len(data.columns.reading(name).levels) for name in data.columns.categories)
    found = []
    for at, each in enumerate(scales if not has_curves or n_levels <= _LINEAR_TERMS else ()):
        # The other scale is our own idea, so a table that it cannot fit is no error.
        with (
            stage(0.3 * at / len(scales), 0.3 * (at + 1) / len(scales)),
            suppress(*[InvalidError] * at),
        ):
            found.append(cross_validate(each, linear))
    if has_curves:
        with stage(0.3, 1):
            found += _additive(scales, search)
    winner = _simplest(found)
    lowest = [choice for each in found for choice in each.lowest]
    return CrossValidation(search, lowest, winner.best, winner.one_se)


def _scales(data: TrainingData) -> list[TrainingData]:
    spec, (low, high) = data.spec, data.inspection.target_range
    if data.family != GAUSSIAN or spec.family or spec.offset_column or not 0 <= low < high:
        return [data]
    return [data, data.under(LogGaussian() if low > 0 else Poisson())]


def _additive(scales: list[TrainingData], search: Search) -> list[CrossValidation]:
    fitters = [AdditiveFitter(scales[0])]
    fitters += [AdditiveFitter(each, fitters[0].bases) for each in scales[1:]]
    for at, fitter in enumerate(fitters):
        with stage(0.3 * at / len(fitters), 0.3 * (at + 1) / len(fitters)):
            fitter.add_curves()
    errors = np.nan_to_num(
        [fitter.best.curve.squared_error.mean[0] for fitter in fitters], nan=np.inf
    )
    near = [
        fitter
        for fitter, error in zip(fitters, errors, strict=True)
        if error <= (1 + _IN_REACH) * errors.min()
    ]
    for at, fitter in enumerate(near):
        with stage(0.3 + 0.7 * at / len(near), 0.3 + 0.7 * (at + 1) / len(near)):
            fitter.add_pairs()
    choices = [Choice(fitter, 1, fitter.best.curve, 0) for fitter in fitters]
    return [CrossValidation(search, [choice], choice, choice) for choice in choices]


def _simplest(found: list[CrossValidation]) -> CrossValidation:
    """Linear before additive, and the raw scale before the log, unless that is clearly worse."""
    by_squares = len({each.best.fitter.data.family for each in found}) > 1

    def loss(each: CrossValidation) -> float:
        curve = each.best.curve
        return float((curve.squared_error if by_squares else curve.deviance).mean[each.best.step])

    def complexity(each: CrossValidation) -> tuple[bool, bool, bool, float]:
        is_additive, (predicted, *_) = each.best.curve.estimator == ADDITIVE, each.best.held_out()
        is_impossible = by_squares and np.mean(predicted < 0) > (
            0 if is_additive else _NEGATIVE_SHARE
        )
        # Neither scale makes simpler curves.
        is_logged = each.best.fitter.data.family != GAUSSIAN and not is_additive
        return is_additive, bool(is_impossible), is_logged, loss(each)

    best = min((each for each in found if np.isfinite(loss(each))), key=loss)
    # Losses as small as rounding are ties.
    floor = 1e-20 * best.best.fitter.null_loss

    def is_clearly_worse(each: CrossValidation) -> bool:
        gain = loss(each) - loss(best)
        if not gain > floor:
            return not np.isfinite(gain)
        error = _difference(each.best, best.best, by_squares, 0.0)[1]
        return gain > _HUGE_GAIN * loss(best) or gain > max(_LEAST_GAIN * loss(each), 2 * error)

    # A few wild rows can hide any difference, so those that remain are compared without them too.
    close = [each for each in found if not is_clearly_worse(each)]
    gains = [_difference(each.best, best.best, by_squares, _WILD_SHARE)[0] for each in close]
    steadiest = close[int(np.argmin(gains))].best
    return min(
        (
            each
            for each in close
            if loss(each) <= floor
            or not _is_clear(*_difference(each.best, steadiest, by_squares, _WILD_SHARE))
        ),
        key=complexity,
    )


def _is_clear(gain: float, error: float, loss: float) -> bool:
    return gain > max(_LEAST_GAIN * loss, error * (1 if gain > _LARGE_GAIN * loss else 2))


def _difference(
    first: Choice, second: Choice, by_squares: bool, limited: float
) -> tuple[float, float, float]:
    """The first's mean loss less the second's, the standard error of that, and the first's own.

    The largest `limited` share of the rows' losses count as no larger than the others.
    """
    data = first.fitter.data
    family = GAUSSIAN if by_squares else data.family
    (a, y, weights), b = first.held_out(), second.held_out()[0]
    limits = (
        (-np.inf, np.inf)
        if family == GAUSSIAN
        else (1e-12, 1 - 1e-12 if family.name == "binomial" else np.inf)
    )
    losses = np.array([family.deviance(y, family.link(each.clip(*limits))) for each in (a, b)])
    losses = np.minimum(losses, np.quantile(losses, 1 - limited))
    differences, shares = losses[0] - losses[1], weights / weights.sum()
    gain = float(shares @ differences)
    error = np.linalg.norm(shares * (differences - gain)) * np.sqrt(
        len(y) / data.fold_rows[data.test_folds].sum()
    )
    return gain, float(error), float(shares @ losses[0])
