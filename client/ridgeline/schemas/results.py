"""Replies of cross-validation, prediction and the diagnostics."""

from typing import Literal

from pydantic import ConfigDict

from ridgeline.schemas.base import Family, IfAny, Method, Reply
from ridgeline.schemas.models import Finding, Labelled, Model


class Estimator(Reply):
    method: Method
    """The method."""
    l1_ratio: float | None
    """The share of the penalty that is lasso; null for least squares."""
    degree: int
    """The highest power of the number columns."""


class Scaled(Reply):
    family: Family
    """The loss, which `auto` may choose."""
    target_transform: Literal["log"] | None
    """`log` if the target's log was fitted."""


class Curve(Estimator, Scaled):
    """One method's errors along alpha. All the lists run in step."""

    alphas: list[float]
    """In the order given, or else descending. Least squares and `additive` have only 0."""
    mean_mse: list[float]
    """The weighted mean squared error over all held-out rows."""
    se_mse: list[float]
    """Its standard error over the folds."""
    train_mse: list[float]
    """The training error of the fit on all rows."""
    mean_deviance: list[float]
    """The weighted mean deviance over all held-out rows, on which the choice is made."""
    se_deviance: list[float]
    """Its standard error over the folds."""
    train_deviance: list[float]
    """The training deviance of the fit on all rows."""
    nonzero: list[int]
    """The number of non-zero coefficients in that fit."""
    path: dict[str, list[float | None]] | None
    """With `include_path`, each term's raw coefficient in that fit."""


class Candidate(Estimator):
    alpha: float
    """The strength of the penalty."""


class Choice(Candidate, Scaled):
    """One point on one curve."""

    mean_mse: float
    """Its held-out mean squared error."""
    se_mse: float
    """The standard error of that."""
    mean_deviance: float
    """Its held-out mean deviance."""
    se_deviance: float
    """The standard error of that."""


class Fold(Reply):
    """One fold, at the selected choice."""

    n_train: int
    """The rows trained on."""
    n_test: int
    """The rows held out."""
    mse: float
    """The squared error on those."""
    deviance: IfAny[float]
    """The deviance on those, where it is not the squared error."""


class CvResult(Reply):
    """The comparison, and the model that came of it."""

    curves: list[Curve]
    """One for each method, mix and degree."""
    best: Choice
    """The lowest held-out deviance; under `auto`, of the kind and scale that it chose."""
    one_se: Choice
    """Within one standard error of it: the lowest degree, then the strongest penalty."""
    folds: list[Fold]
    """Each fold, in order of label or time."""
    findings: list[Finding]
    """What to know and do."""
    model: Model | None
    """The stored model, unless `refit` is false."""


class Flag(Reply):
    """A cell that was not as in training."""

    row: int
    """The row, counted from 0."""
    column: str
    """The column."""
    code: Literal["imputed", "unseen_level", "out_of_range", "broken_relation"]
    """Missing; a new level; far out of range; or no longer a combination of other columns."""


class Prediction(Labelled):
    """One prediction for each row, in order, and the model that made them."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    predictions: list[float]
    """The predicted means, which for `binomial` are probabilities."""
    kept: dict[str, list[int | float | str | bool | None]] | None = None
    """With `keep`, those columns of the table."""
    flags: list[Flag]
    """The first 1,000 flags."""
    flag_counts: dict[str, int]
    """The total for each code that occurs."""
    lower: list[float | None] | None = None
    """With `interval`, the lower ends."""
    upper: list[float | None] | None = None
    """With `interval`, the upper ends."""
    baseline: float | None = None
    """With `explain`, the prediction for an average training row, on the link's scale."""
    contributions: dict[str, list[float | None]] | None = None
    """With `explain`, by column, what it adds to the baseline in each row."""


class Learning(Candidate):
    """One model's errors at each size."""

    train_mse: list[float | None]
    """On the rows that it was fitted to."""
    test_mse: list[float | None]
    """On held-out rows."""
    train_deviance: list[float | None]
    """The family's deviance on the rows that it was fitted to."""
    test_deviance: list[float | None]
    """The family's deviance on held-out rows."""


class LearningCurve(Learning):
    """Errors as the training set grows. In a sweep, these are of the best at the largest size."""

    sizes: list[int]
    """The numbers of training rows."""
    curve: list[Learning] | None
    """With `alphas` or `degrees`, one entry for each, in the order given."""


class Decomposition(Candidate):
    """The expected squared error on a new row, in parts."""

    mse: float | None
    """The sum of the parts."""
    variance: float | None
    """How much a prediction varies from one resample to the next."""
    bias2_plus_noise: float | None
    """The squared error of the average prediction. Only the truth can split it."""
    bias2: float | None
    """With `truth_column`, the squared distance of the average prediction from the truth."""
    noise: float | None
    """With `truth_column`, the squared distance of the target from the truth."""


class Spread(Reply):
    """One raw coefficient over the resamples."""

    mean: float | None
    """Its mean."""
    std: float | None
    """Its standard deviation."""
    selected: float
    """The share of resamples in which it is not zero."""


class BiasVariance(Decomposition):
    """Bias and variance. In a sweep, these are of the entry with the lowest error."""

    resamples: int
    """The number of refits."""
    coefficients: dict[str, Spread]
    """By term."""
    curve: list[Decomposition] | None
    """With `alphas` or `degrees`, one entry for each, in the order given."""
