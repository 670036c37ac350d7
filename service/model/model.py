"""A fitted model: everything that prediction, the replies and the report need, and no rows.

These structs are also the stored format, so a change here needs a step in storage/document.py.
"""

from typing import Literal

import msgspec
import numpy as np

from service.arrays import Floats, Ints
from service.columns.reading import Reading
from service.columns.values import Columns
from service.features.encoder import Encoder
from service.runtime.caching import cached_property

Method = Literal["ols", "ridge", "lasso", "elastic_net"]
AlphaScale = Literal["mean", "sum"]
Selection = Literal["min", "one_se"]


class Stored(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Finding(Stored, frozen=True):
    code: str
    message: str
    columns: list[str] = msgspec.field(default_factory=list)


class Metrics(Stored, frozen=True):
    n: int
    mse: float
    mae: float
    r2: float | None


class Inference(Stored, frozen=True):
    """Least squares only. Standard errors are of the raw coefficients; negative means undefined."""

    residual_std: float
    degrees_of_freedom: float
    std_errors: Floats
    intercept_std_error: float | None
    # The variance of a fitted value is residual_std² · (mean_share + ‖(terms − centre)·F‖²).
    mean_share: float
    # F as little-endian float64, one row for each term; left out past a limit on terms.
    factor: bytes | None


class Calibration(Stored, frozen=True):
    """Evenly spaced quantiles of the absolute residuals of `n` held-out rows."""

    n: int
    quantiles: Floats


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


class Scatter(Stored, frozen=True):
    """A bounded, coarsely rounded sample of points for charts."""

    held_out: bool
    predicted: Floats
    residuals: Floats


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
    # By term. Predictions are baseline + Σ slope·(term − mean).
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

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.feature_names, self.readings, frozenset(self.missing_words))

    @cached_property
    def term_names(self) -> list[str]:
        return self.encoder.term_names(self.columns)

    @property
    def centre(self) -> Floats:
        return self.mean if self.fit_intercept else np.zeros_like(self.mean)
