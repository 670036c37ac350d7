"""The charts with which a reader checks a fit."""

from collections.abc import Iterator

import numpy as np

from ridgeline.wording import headline_error
from service.model.model import Model, Ranking, Scatter, Selected
from service.solver.families import GAUSSIAN
from service.views.charts import BLUE, GREY, INK, ORANGE, PALETTE, Axis, Plot, Series, extent
from service.views.names import shortened
from service.views.scales import figure

_PENALTY = Axis("Alpha: a stronger penalty to the right", "log")


def charts_of(model: Model) -> Iterator[Plot]:
    if model.ranking is not None:
        yield from _of_probabilities(model.ranking)
    elif len(model.scatter.predicted):
        yield from _of_predictions(model.scatter, model.loss == GAUSSIAN)
    if (selected := model.selected) and (selected.alphas > 0).sum() > 1:
        yield _validation_curve(selected, model.family)
        if selected.paths:
            yield _coefficient_path(selected)


def _of_predictions(scatter: Scatter, has_even_errors: bool) -> Iterator[Plot]:
    predicted, residuals = scatter.predicted, scatter.residuals
    ends, rows = predicted[[0, -1]], "held-out" if scatter.held_out else "training"
    yield Plot(
        "Predicted against actual",
        f"Predictions run {extent(predicted)}, and actual values {extent(predicted + residuals)}.",
        Axis("Predicted"),
        Axis("Actual"),
        [Series(predicted, predicted + residuals, mark="dots"), Series(ends, ends, INK, "dashes")],
        f"A sample of {rows} rows. Perfect predictions would lie on the line.",
    )
    yield Plot(
        "Residuals",
        f"The errors run {extent(residuals)}.",
        Axis("Predicted"),
        Axis("Actual less predicted"),
        [Series(predicted, residuals, mark="dots"), Series(ends, [0, 0], INK, "dashes")],
        ("An even band is healthy." if has_even_errors else "A band that widens is normal here.")
        + " A curve means that the model has missed a shape.",
    )


def _of_probabilities(ranking: Ranking) -> Iterator[Plot]:
    top = [0, max(ranking.predicted.max(), ranking.observed.max())]
    gap = np.abs(ranking.predicted - ranking.observed).max()
    yield Plot(
        "Calibration",
        f"Predicted chances differ from the observed shares by at most {gap:.0%}.",
        Axis("Predicted chance"),
        Axis("Share in which it happened"),
        [
            Series(top, top, GREY, "dashes"),
            Series(ranking.predicted, ranking.observed, mark="steps"),
        ],
        f"The {'held-out' if ranking.held_out else 'training'} rows in ten groups. True chances "
        "lie on the line.",
    )
    alarms, found = ranking.false_positive_rate, ranking.true_positive_rate
    yield Plot(
        "ROC curve",
        f"With 10% false alarms, the model finds {np.interp(0.1, alarms, found):.0%} of the cases.",
        Axis("Share of other rows that are flagged"),
        Axis("Share of the cases that are found"),
        [Series([0, 1], [0, 1], GREY, "dashes"), Series(alarms, found)],
        "What each cut-off finds, and its false alarms. Guessing follows the line.",
    )


def _validation_curve(selected: Selected, family: str) -> Plot:
    shown = selected.alphas > 0
    x = np.log(selected.alphas[shown])
    deviance, error, seen = (curve[shown] for curve in selected.deviance_curves)
    mean, low, high, train = (
        np.array([headline_error(family, each)[1] for each in curve.clip(0)])
        for curve in (deviance, deviance - error, deviance + error, seen)
    )
    # Or the steep end would flatten the part where the choice is made.
    limits = (0, 3 * mean.min()) if mean.max() > 3 * mean.min() > 0 else None
    outline = np.append(low, high[::-1])
    return Plot(
        "Cross-validation curve",
        f"The held-out error is lowest at an alpha of {figure(np.exp(x[mean.argmin()]))}.",
        _PENALTY,
        Axis(headline_error(family, 0)[0].capitalize(), limits=limits),
        [
            Series(np.append(x, x[::-1]), outline, mark="band"),
            Series(x, mean, BLUE, name="Held out, ± one standard error"),
            Series(x, train, ORANGE, name="Training"),
            *_choice(selected, np.append(outline, train)),
        ],
        "Too weak a penalty learns noise, and too strong a one misses signal.",
    )


def _coefficient_path(selected: Selected) -> Plot:
    shown, short = selected.alphas > 0, shortened(selected.paths)
    lines = [
        Series(np.log(selected.alphas[shown]), path[shown], colour, name=short[name])
        for (name, path), colour in zip(selected.paths.items(), PALETTE, strict=False)
    ]
    return Plot(
        "Coefficient path",
        f"The {len(lines)} largest terms shrink towards zero as the penalty grows.",
        _PENALTY,
        Axis("Standardized coefficient"),
        [*lines, *_choice(selected, np.array([line.y for line in lines]))],
        "The terms that last longest matter most.",
    )


def _choice(selected: Selected, heights: np.ndarray) -> Iterator[Series]:
    if alpha := selected.alphas[selected.step]:
        yield Series([np.log(alpha)] * 2, [heights.min(), heights.max()], INK, "dashes", "Chosen")
