"""A fitted model: everything that prediction, the replies and the report need, and no rows.

These structs are also the stored format, so a change here needs a step in storage/document.py.
"""

from typing import Any, Literal

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.columns.labels import Labels
from service.columns.reading import Reading
from service.columns.values import Columns
from service.features.additive import Additive
from service.features.encoder import Encoder
from service.runtime.caching import cached_property
from service.solver.families import Family, FamilyName, TargetTransform, family_of

Method = Literal["ols", "ridge", "lasso", "elastic_net", "additive"]
AlphaScale = Literal["mean", "sum"]
Selection = Literal["min", "one_se"]
Covariance = Literal["classical", "robust", "cluster", "hac"]
WeightKind = Literal["precision", "frequency"]


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Finding(Stored, frozen=True):
    code: str
    message: str
    columns: list[str] = msgspec.field(default_factory=list)
    rows: list[int] = msgspec.field(default_factory=list)


class Metrics(Stored, frozen=True):
    n: int
    mse: float
    mae: float
    r2: float | None
    # Format 1 has only squared error, and does not repeat it here.
    deviance: float | None = None
    auc: float | None = None

    @property
    def mean_deviance(self) -> float:
        return self.mse if self.deviance is None else self.deviance


class Inference(Stored, frozen=True):
    """With no penalty. Standard errors are of the raw coefficients; negative means undefined."""

    residual_std: float
    degrees_of_freedom: float
    std_errors: Floats
    intercept_std_error: float | None
    # The variance of a fitted value is residual_std² · (mean_share + ‖(terms − centre)·F‖²).
    mean_share: float
    # F as little-endian float64, one row for each term; left out where t intervals are not given.
    factor: bytes | None
    covariance: Covariance = "classical"
    # Of the tests, where they are not those of the residuals.
    test_freedom: float | None = None
    lags: int | None = None


class Widths(Stored, frozen=True):
    """At each knot of the prediction, the size of errors beyond what the family explains."""

    knots: Floats
    below: Floats
    above: Floats
    # The share of targets that are zero.
    zeros: Floats
    # The largest prediction that these were learned from.
    highest: float


class Calibration(Stored, frozen=True):
    """Evenly spaced quantiles of the residuals of `n` held-out rows, each over its usual size."""

    n: int
    quantiles: Floats
    # Format 1 has none, and its quantiles are of absolute residuals.
    widths: Widths | None = None


class Relations(Stored, frozen=True):
    """Combinations of centred terms that were zero in every training row."""

    terms: Ints
    # (relations, terms), flattened. Each is in standard deviations of its entry in `leads`.
    weights: Floats
    leads: Ints


class Ranking(Stored, frozen=True):
    """A binomial model's ROC curve, and its predicted and observed rates in equal bins."""

    held_out: bool
    false_positive_rate: Floats
    true_positive_rate: Floats
    predicted: Floats
    observed: Floats


class Selected(Stored, frozen=True):
    """The curve on which the model was chosen, and the paths of its largest terms."""

    selection: Selection
    n_folds: int
    step: int
    alphas: Floats
    mean_mse: Floats
    se_mse: Floats
    train_mse: Floats
    paths: dict[str, Floats]
    # The same three curves, where the deviance is not the squared error.
    deviances: tuple[Floats, Floats, Floats] | None = None

    @property
    def deviance_curves(self) -> tuple[Floats, Floats, Floats]:
        return self.deviances or (self.mean_mse, self.se_mse, self.train_mse)


class Compared(Stored, frozen=True):
    """One of the models that cross-validation chose among."""

    method: Method
    family: FamilyName
    target_transform: TargetTransform | None
    degree: int
    mean_deviance: float
    se_deviance: float
    chosen: bool


class Scatter(Stored, frozen=True):
    """A bounded, coarsely rounded sample of points for charts."""

    held_out: bool
    predicted: Floats
    residuals: Floats


class Profile(Stored, frozen=True):
    """How a sample of the training rows falls into bins of each column; see `model/drift`."""

    # (number columns, edges), flattened.
    edges: Floats
    # (number columns, edges + 2), flattened. The last bin is for gaps.
    numbers: Ints
    # By category: its bins of levels, its gaps, and the rows whose level occurs once.
    categories: list[Ints]


class Provenance(Stored, frozen=True):
    """How the model was made."""

    route: str
    options: dict[str, Any]
    data_sha256: str | None
    file_name: str | None
    dataset_id: str | None
    service_version: str


class Model(Stored, frozen=True, dict=True):
    method: Method
    alpha: float
    l1_ratio: float | None
    alpha_scale: AlphaScale
    standardize: bool
    fit_intercept: bool
    degree: int
    target: str
    feature_names: list[str]
    readings: dict[str, Reading]
    missing_words: list[str]
    left_out: list[str]
    encoder: Encoder
    # The training range of each number column.
    low: Floats
    high: Floats
    # By term. The linear predictor is baseline + Σ slope·(term − mean) + offsets.
    mean: Floats
    std: Floats
    slopes: Floats
    baseline: float
    # The same fit in the caller's units, which differs where there are powers.
    coefficients: Floats
    intercept: float
    references: Ints
    kkt_residual: float
    train: Metrics
    test: Metrics | None
    findings: list[Finding]
    selected: Selected | None
    inference: Inference | None
    calibration: Calibration | None
    scatter: Scatter
    # The defaults are those of format 1.
    family: FamilyName = "gaussian"
    tweedie_power: float | None = None
    labels: Labels | None = None
    target_transform: TargetTransform | None = None
    # For a log target, what turns the fit of log y into the log of y's mean.
    log_factor: float = 0.0
    weight_kind: WeightKind = "frequency"
    relations: Relations | None = None
    ranking: Ranking | None = None
    # An additive model has these tables in place of terms.
    additive: Additive | None = None
    # The standard deviation of the effect of these columns, where the slopes do not tell it.
    importances: list[tuple[tuple[str, ...], float]] = msgspec.field(default_factory=list)
    comparison: list[Compared] = msgspec.field(default_factory=list)
    weight_column: str | None = None
    # How the target and the weights were read. Format 1 does not say.
    role_readings: dict[str, Reading] | None = None
    profile: Profile | None = None
    provenance: Provenance | None = None

    @cached_property
    def loss(self) -> Family:
        return family_of(self.family, self.tweedie_power, self.target_transform)

    @property
    def explained_baseline(self) -> float:
        """What contributions are added to, to reach the prediction on the link's scale."""
        return self.baseline + self.log_factor

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.feature_names, self.readings, frozenset(self.missing_words))

    @cached_property
    def term_names(self) -> list[str]:
        return self.encoder.term_names(self.columns)

    @property
    def centre(self) -> Floats:
        return self.mean if self.fit_intercept else np.zeros_like(self.mean)
