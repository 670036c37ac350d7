"""Replies about models."""

from datetime import datetime
from typing import Any, Literal

from ridgeline.schemas.base import Covariance, Family, IfAny, Input, Method, Reply

ByTerm = dict[str, float]


class Finding(Reply):
    """Something to know about the table or the fit."""

    code: str
    """A stable name, such as `overfitting` or `collinear_columns`."""
    message: str
    """What was seen, and what to do about it."""
    columns: list[str]
    """The columns concerned."""
    rows: IfAny[list[int]] = None
    """For `influential_rows`, the rows concerned, counted from 0."""


class Scores(Reply):
    """How well some rows are predicted. Means are weighted."""

    n: int
    """The number of rows."""
    mse: float
    """The mean squared error."""
    rmse: float
    """Its root, in the target's units."""
    mae: float
    """The mean absolute error."""
    r2: float | None
    """The share of variance explained; uncentred with no intercept; null for a constant target."""
    deviance: float
    """The family's mean deviance, which for `gaussian` is the squared error."""
    log_loss: IfAny[float]
    """For `binomial`, the mean of −log(the probability given to what happened)."""
    auc: IfAny[float]
    """For `binomial`, the chance that a positive row is ranked above a negative one."""


class Metrics(Reply):
    """Errors on seen and unseen rows."""

    train: Scores
    """On the training rows."""
    test: Scores | None
    """On the hold-out, if there is one."""


class Standardized(Reply):
    """The fit on terms of unit variance, where sizes can be compared."""

    intercept: float
    """The linear predictor at the training means."""
    coefficients: ByTerm
    """The effect of one standard deviation of each term."""


class Normalization(Reply):
    """The training statistics that the model always predicts with."""

    mean: ByTerm
    """What is subtracted from each term; zero with no intercept."""
    std: ByTerm
    """What each term is divided by; zero for a constant."""


class Convergence(Reply):
    """How exact the solution is."""

    converged: bool
    """Always true: an unconverged fit is refused."""
    kkt_residual: float | None
    """The worst violation of the optimality conditions, relative to alpha (if 0, to y's std)."""


class ColumnReading(Reply):
    """How one column was read."""

    type: Literal["number", "boolean", "date", "category", "identifier"]
    """A date becomes days since 1970. An identifier is left out."""
    unit: str | None = None
    """The sign or suffix that its numbers carried, such as `kg`, `$` or `%`."""
    levels: list[str | None] | None = None
    """A category's levels, with null for missing."""
    reference: str | None = None
    """The term that least squares measures a category's other levels against."""


class TermInference(Reply):
    """The uncertainty of one raw coefficient; null where it cannot be estimated."""

    std_error: float | None
    """The standard error."""
    t: float | None
    """The coefficient over its standard error."""
    p_value: float | None
    """Two-sided, against a coefficient of zero."""
    lower: float | None
    """The lower end of the 95% confidence interval."""
    upper: float | None
    """The upper end."""


class Inference(Reply):
    """How sure the coefficients of a fit with no penalty are."""

    covariance: Covariance
    """The kind of standard errors."""
    lags: int | None
    """For `hac`, how many times apart errors were allowed to be related."""
    residual_std: float
    """The noise in a row of average weight; with a link, the root of Pearson's dispersion."""
    degrees_of_freedom: float
    """Of the t tests.

    Classical binomial and Poisson tests are normal, and these are the residuals'.
    """
    terms: dict[str, TermInference]
    """By term, and `intercept`."""


class CvSummary(Reply):
    """The curve on which cross-validation chose the model."""

    selection: Literal["min", "one_se"]
    """The rule that chose."""
    n_folds: int
    """The number of folds."""
    alpha: float
    """The chosen alpha."""
    mse: float
    """Its held-out mean squared error."""
    alphas: list[float]
    """The alphas that were tried, descending."""
    mean_mse: list[float]
    """The held-out error at each."""
    se_mse: list[float]
    """Its standard error over the folds."""
    deviance: float
    """The chosen alpha's held-out mean deviance."""
    mean_deviance: list[float]
    """The held-out deviance at each alpha, on which the choice was made."""
    se_deviance: list[float]
    """Its standard error over the folds."""


class Compared(Reply):
    """One of the models that cross-validation chose among, at its best alpha."""

    method: Method
    """The method."""
    family: Family
    """The loss."""
    target_transform: Literal["log"] | None
    """`log` if the target's log was fitted."""
    degree: int
    """The highest power of the number columns."""
    mean_deviance: float
    """On held-out rows. Where scales are compared, it is the squared error for all."""
    se_deviance: float
    """Its standard error over the folds."""
    chosen: bool
    """Whether this is the stored model."""


class Cycle(Reply):
    """What a date adds beside its trend."""

    x: list[float]
    """Days since Monday, New Year or midnight."""
    effect: list[float]
    """The effect at each."""


class Effect(Reply):
    """What one column, or one pair, adds to the baseline on the link's scale."""

    columns: list[str]
    """The column, or the pair."""
    importance: float
    """The standard deviation of what it adds, over the training rows."""
    x: list[float] | list[str | None]
    """The first column's values or levels. A date is in days since 1970."""
    y: list[float] | list[str | None] | None
    """For a pair, the second column's."""
    effect: list[float | None] | list[list[float | None]]
    """At each `x`, with straight lines between. For a pair, at each `y` for each `x`."""
    missing: float | None
    """For a number that had gaps in training, the effect of a gap."""
    cycles: dict[str, Cycle]
    """For a date: `weekday`, `season` or `hour`.

    A pair's empty entry says that its date is that.
    """


class Provenance(Reply):
    """How a model was made."""

    route: str
    """`/fit` or `/cv`."""
    options: dict[str, Any]
    """With the defaults filled in. Posting them there with the same table gives the same model."""
    data_sha256: str | None
    """Of the file, once unzipped; or of the JSON text of the table. Null for an old dataset."""
    file_name: str | None
    """The name that the file came with, if any."""
    dataset_id: str | None
    """The dataset that it was fitted to, if any."""
    service_version: str
    """The version of Ridgeline that fitted it."""


class Labelled(Reply):
    model_id: str
    """The model's permanent id."""
    name: str | None
    """The name that it was stored under, if any."""
    version: int | None
    """Its version of that name."""


class Model(Labelled):
    """A stored model. Maps are keyed by term, in order."""

    created_at: datetime
    """When it was stored."""
    method: Method
    """The method; with `linear` or `auto`, the one that won."""
    family: Family
    """The loss and its link."""
    tweedie_power: float | None
    """For `tweedie`, the power of the mean that the variance follows."""
    positive: str | None
    """For `binomial`, the label whose probability is predicted."""
    target_transform: Literal["log"] | None
    """`log` if the coefficients are of the target's log."""
    mean_factor: float | None
    """For a log target, what exp(intercept + terms) is multiplied by to give the mean."""
    offset_column: str | None
    """The column that is added to the linear predictor."""
    exposure_column: str | None
    """The column whose log is added to it."""
    weight_kind: Literal["precision", "frequency"]
    """What the weights meant for standard errors and intervals."""
    alpha: float
    """The strength of the penalty, on `alpha_scale`; 0 for least squares and `additive`."""
    l1_ratio: float | None
    """The share of the penalty that is lasso; null for least squares."""
    alpha_scale: Literal["mean", "sum"]
    """The scale of `alpha`."""
    standardize: bool
    """Whether the penalty fell on standardized coefficients."""
    fit_intercept: bool
    """Whether there is an intercept."""
    degree: int
    """The highest power of the number columns."""
    target: str
    """The column that it predicts."""
    feature_names: list[str]
    """The columns that prediction needs, in the order of `X`."""
    columns: dict[str, ColumnReading]
    """How each column was read."""
    intercept: float
    """The intercept, in the caller's units."""
    coefficients: ByTerm
    """Each term's effect on the link's scale, in the caller's units, with the others fixed."""
    effects: list[Effect]
    """Each column or pair in use, by falling importance."""
    comparison: list[Compared]
    """What cross-validation chose among; empty if it did not choose."""
    standardized: Standardized
    """The same fit on standardized terms."""
    normalization: Normalization
    """The training means and standard deviations."""
    metrics: Metrics
    """Training and hold-out errors."""
    convergence: Convergence
    """The check on the optimality conditions."""
    findings: list[Finding]
    """What to know and do. A healthy fit has none."""
    cv: CvSummary | None
    """Set when cross-validation chose the model."""
    inference: Inference | None
    """Set for a fit with no penalty, rows to spare and no `signs`."""
    provenance: Provenance | None
    """How it was made. Null for a model of format 1."""


class ModelEntry(Labelled):
    """A model in a list."""

    created_at: datetime
    """When it was stored."""
    aliases: list[str]
    """The aliases that point at it."""
    method: Method
    """The method."""
    family: Family
    """The loss and its link."""
    alpha: float
    """The strength of the penalty."""
    target: str
    """The column that it predicts."""
    n_terms: int
    """The number of terms."""
    metrics: Metrics
    """Training and hold-out errors."""
    finding_codes: list[str]
    """The codes of its findings."""
    cv_mse: float | None
    """The cross-validated squared error, if cross-validation chose the model."""
    cv_deviance: float | None
    """The cross-validated mean deviance."""
    file_name: str | None
    """The name that its table came with, if any."""


class Page(Reply):
    total: int
    """How many there are in all."""
    next_offset: int | None
    """The `offset` of the next page, or null on the last."""


class ModelPage(Page):
    """One page of models, newest first."""

    models: list[ModelEntry]
    """The models."""


class Alias(Labelled):
    """An alias and the model that it points at."""

    alias: str
    """The alias."""


class ModelExport(Input):
    """A model as plain JSON, to import unchanged."""

    format: int
    """The version of the format."""
    model: dict[str, Any]
    """Everything that the model knows."""
