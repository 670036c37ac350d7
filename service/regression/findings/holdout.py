"""A model that does far worse on its hold-out than its training promised."""

from service.model.model import Finding
from service.regression.findings.fitted import Fitted
from service.regression.findings.overfitting import chance_factor

_ROWS = 20


def fails_on_holdout(fitted: Fitted) -> Finding | None:
    train, test, spec = fitted.train, fitted.estimate.scores.test, fitted.design.data.spec
    if test is None or test.n < _ROWS or test.mean_deviance <= 1e-6 * fitted.fitter.null_loss:
        return None
    ratio = test.mean_deviance / max(train.mean_deviance, 1e-300)
    has_no_skill = test.r2 is not None and test.r2 < 0 and (train.r2 or 0) > 0.2
    if ratio <= (1 if has_no_skill else 1.5) * chance_factor(test.n):
        return None
    # Folds that go forward in time may have failed as badly, and so excuse nothing.
    if fitted.cv and not (has_no_skill or test.mean_deviance > 1.5 * fitted.cv.chosen.mean_loss):
        return None
    if spec.time_column is None:
        advice = "Look among those rows for wrong cells, or for a group unlike the rest"
    elif spec.time_column in (spec.features or ()):
        advice = "The target has changed as the past did not. Refit often, on recent rows"
    else:
        advice = "The target moves over time. To fit a trend, name the time in `features` too"
    worse = ", which is worse than their own mean would do" * has_no_skill
    return Finding(
        "fails_on_holdout",
        f"On the hold-out the typical error is {fitted.quoted(test.mean_deviance)}{worse}, against "
        f"{fitted.quoted(train.mean_deviance)} on the training rows. {advice}.",
    )
