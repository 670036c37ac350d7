"""The options of each route that takes a table, whichever way the table travels."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import Field, model_validator

from ridgeline.limits import MAX_ALPHAS, MAX_BASIS, MAX_CURVES, MAX_DEGREE, MAX_FOLDS, MAX_RESAMPLES
from ridgeline.schemas.base import ColumnName, ColumnNames, Covariance, Family, Input, Method, Name

Alpha = Annotated[float, Field(ge=0, le=1e200)]
Alphas = Annotated[list[Alpha], Field(min_length=1, max_length=MAX_ALPHAS)]
Ratio = Annotated[float, Field(ge=0, le=1)]
Degree = Annotated[int, Field(ge=0, le=MAX_DEGREE)]
Degrees = Annotated[list[Degree], Field(min_length=1, max_length=MAX_DEGREE + 1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Word = Annotated[str, Field(max_length=200)]
Pair = Annotated[list[ColumnName], Field(min_length=2, max_length=2)]

# These choose a linear model's terms or penalty.
LINEAR_OPTIONS = (
    "degree", "degrees", "feature_maps", "alpha", "alphas", "l1_ratios", "penalty_factors",
    "references", "interactions", "standardize", "fit_intercept",
)  # fmt: skip


class PolynomialMap(Input):
    """Powers of the column."""

    kind: Literal["polynomial"]
    """The kind of map."""
    degree: Degree
    """The highest power."""


class GaussianMap(Input):
    """Bumps spread evenly over the training range, with a standard deviation of two spacings."""

    kind: Literal["gaussian"]
    """The kind of map."""
    count: int = Field(10, ge=1, le=MAX_BASIS)
    """The number of bumps."""


class SplineMap(Input):
    """A cubic spline with even knots over the training range, and straight beyond it."""

    kind: Literal["spline"]
    """The kind of map."""
    knots: int = Field(5, ge=2, le=MAX_BASIS)
    """The number of knots, counting both ends."""


class CyclicMap(Input):
    """A sine and a cosine."""

    kind: Literal["cyclic"]
    """The kind of map."""
    period: float = Field(ge=1e-100, le=1e100)
    """The length of one cycle in the column's units; days for a date."""


class LogMap(Input):
    """The natural logarithm of a column that is above zero."""

    kind: Literal["log"]
    """The kind of map."""


FeatureMap = Annotated[
    PolynomialMap | GaussianMap | SplineMap | CyclicMap | LogMap, Field(discriminator="kind")
]


class FileOptions(Input):
    sheet: Word | None = None
    """The sheet of a workbook. By default, the first that has the needed columns."""


class TableOptions(FileOptions):
    dataset_id: Word | None = None
    """A stored dataset to use as the table."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of numbers written as text. Needed only when no row settles it."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read 03/04/2024. Needed only when no row settles it."""


class ModelOptions(TableOptions):
    """What every fitting route takes."""

    target: ColumnName | None = None
    """The column to predict. With `X` and `y` it only names `y`."""
    method: Method | Literal["linear", "auto"] = "ols"
    """`linear` keeps the best of the first four, and `auto` compares that with `additive`."""
    family: Family | None = None
    """The loss. By default `binomial` for a target of two labels, and otherwise `gaussian`."""
    tweedie_power: float | None = Field(None, gt=1, lt=2)
    """For `tweedie`, the power of the mean that the variance follows. The default is 1.5."""
    positive: Word | bool | float | None = None
    """The binomial label to predict. By default it is true, yes or 1, or else the rarer."""
    target_transform: Literal["log"] | None = None
    """`log` fits the log of the target, and predicts the target's mean in its own units."""
    offset_column: ColumnName | None = None
    """A column that is added to the linear predictor as it is. Prediction needs it too."""
    exposure_column: ColumnName | None = None
    """A column whose log is added to the linear predictor. Prediction needs it too."""
    l1_ratio: Ratio | None = None
    """The share of the penalty that is lasso, for `elastic_net` only. The default is 0.5."""
    features: ColumnNames | None = None
    """The columns to use. By default, every column with no other role."""
    exclude: ColumnNames = []
    """Columns to leave out."""
    exclude_rows: list[Annotated[int, Field(ge=0, lt=2**62)]] = Field([], max_length=100_000)
    """Rows to leave out, counted from 0, such as those that `influential_rows` names."""
    categorical: ColumnNames = []
    """Columns to read as categories, even if they look like numbers."""
    missing_values: list[Word | float] = Field([], max_length=100)
    """Further spellings of a missing value, such as -200."""
    weights: list[float] | None = None
    """A weight for each row: 0 leaves the row out, and 2 gives it twice the say in the fit."""
    weight_column: ColumnName | None = None
    """The column that holds the weights."""
    weight_kind: Literal["precision", "frequency"] = "precision"
    """For standard errors and intervals: only the weights' ratios matter, or each counts rows."""
    covariance: Covariance | Literal["auto"] = "auto"
    """The kind of standard errors. `auto` follows the groups, the times and the errors' sizes."""
    lags: int | None = Field(None, ge=0, le=1_000_000)
    """For `hac` errors, how many times apart errors may be related. By default it is estimated."""
    references: dict[ColumnName, Word | bool | float] = {}
    """By category, the level that the others are measured against. By default, the first."""
    test_fraction: Share | None = None
    """The share of rows to hold out for testing. The model is fitted without them."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the shuffle behind hold-outs, folds and resamples."""
    time_column: ColumnName | None = None
    """Makes hold-outs and folds go forward in this column, keeping equal times together."""
    test_from: Word | float | None = None
    """Holds out the rows whose time is at or after this value."""
    group_column: ColumnName | None = None
    """Keeps rows with the same value on one side of every split."""
    degree: Degree | None = None
    """The highest power of each number column; 0 is the constant model. The default is 1."""
    interactions: bool | Annotated[list[Pair], Field(max_length=MAX_CURVES)] = False
    """True crosses the numbers with each other, up to `degree`, and with each category.

    A list names pairs.
    """
    feature_maps: dict[
        ColumnName, FeatureMap | Annotated[list[FeatureMap], Field(min_length=1, max_length=20)]
    ] = {}
    """By column, one or more bases that replace it. `degree` and `interactions: true` skip it."""
    penalty_factors: dict[ColumnName, Annotated[float, Field(ge=0, le=1e12)]] = {}
    """By column, a multiplier on its penalty; 0 leaves it unpenalized."""
    signs: dict[ColumnName, Literal["+", "-"]] = {}
    """By column, the sign that its coefficient must have, or the direction of its curve."""
    max_pairs: int | None = Field(None, ge=0, le=1_000)
    """The most pairs of columns that an additive model may use; 0 allows none."""
    alpha_scale: Literal["mean", "sum"] = "mean"
    """`sum` puts alpha on the textbook scale: RSS + alpha·‖b‖² and RSS + alpha·‖b‖₁."""
    standardize: bool = True
    """If false, the penalty falls on raw coefficients."""
    fit_intercept: bool = True
    """If false, the model goes through the origin, and columns are scaled but not centred."""
    folds: Annotated[int, Field(ge=2, le=MAX_FOLDS)] | Literal["loo"] | None = None
    """The number of folds, or `loo` for leave-one-out. By default 10; 5 with `additive`."""
    fold_ids: list[int | Word] | None = None
    """Your own folds: a label for each row."""
    fold_column: ColumnName | None = None
    """The column that holds your own folds' labels."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        self.refuse_together("weights", "weight_column")
        self.refuse_together("folds", "fold_ids", "fold_column")
        self.refuse_together("test_fraction", "test_from")
        self.refuse_together("time_column", "group_column")
        self.refuse_together("degree", "degrees")
        self.refuse_together("alpha", "alphas", "n_alphas")
        self.refuse_together("l1_ratio", "l1_ratios")
        if self.method != "elastic_net":
            self.refuse("l1_ratio", "is only for method `elastic_net`")
        if self.method in ("linear", "auto"):
            self.refuse("alpha", f"cannot be set with method `{self.method}`, which chooses it")
        if self.method == "additive":
            for option in (*self.linear_options, *filter(self.given, ["n_alphas"])):
                raise ValueError(
                    f"`{option}` is only for linear models: `additive` learns its own terms."
                )
        elif self.method != "auto":
            self.refuse("max_pairs", "is only for methods `additive` and `auto`")
        if self.method == "ols":
            for option in ("alpha", "alphas", "n_alphas", "penalty_factors"):
                self.refuse(option, "needs a penalty: set `method` to ridge, lasso or elastic_net")
        self._family_agrees()
        self._terms_differ()
        if self.time_column is None:
            self.refuse("test_from", "needs `time_column`")
        elif self.folds == "loo":
            raise ValueError("Leave-one-out cannot go forward in time. Give a number of `folds`.")
        return self

    @property
    def linear_options(self) -> list[str]:
        """Those of LINEAR_OPTIONS that differ from their defaults."""
        defaults = ModelOptions.model_fields
        return [
            name
            for name in LINEAR_OPTIONS
            if getattr(self, name, None) not in (None, [], {})
            and (name not in defaults or getattr(self, name) != defaults[name].default)
        ]

    @property
    def resolved_method(self) -> Method | Literal["linear", "auto"]:
        return "linear" if self.method == "auto" and self.linear_options else self.method

    def _family_agrees(self) -> None:
        if self.family != "tweedie":
            self.refuse("tweedie_power", "is only for family `tweedie`")
        if self.family not in (None, "binomial") or self.target_transform:
            self.refuse("positive", "is only for family `binomial`")
        if self.family not in (None, "gaussian"):
            self.refuse("target_transform", "is only for family `gaussian`: the others have a link")
        for kind, option in (("cluster", "group_column"), ("hac", "time_column")):
            if self.covariance == kind and not self.given(option):
                raise ValueError(f"`covariance` {kind} needs `{option}`.")
        if self.time_column is None or self.covariance not in ("auto", "hac"):
            self.refuse("lags", "is only for `hac` errors, which need `time_column`")

    def _terms_differ(self) -> None:
        if any(
            a == b for a, b in (self.interactions if isinstance(self.interactions, list) else ())
        ):
            raise ValueError(
                "A pair in `interactions` needs two columns. For a square, use `feature_maps`."
            )
        for maps in (each for each in self.feature_maps.values() if isinstance(each, list)):
            if len({each.kind if each.kind == "polynomial" else repr(each) for each in maps}) < len(
                maps
            ):
                raise ValueError(
                    "A column in `feature_maps` has the same map twice, or two polynomials."
                )

    def given(self, option: str) -> bool:
        return getattr(self, option, None) not in (None, {})

    def refuse(self, option: str, reason: str) -> None:
        if self.given(option):
            raise ValueError(f"`{option}` {reason}.")

    def refuse_together(self, *options: str) -> None:
        if len(given := [option for option in options if self.given(option)]) > 1:
            raise ValueError(f"Give `{given[0]}` or `{given[1]}`, not both.")


class NameOptions(Input):
    name: Name | None = None
    """Stores the model as the next version of this name."""

    @model_validator(mode="after")
    def _name_is_no_id(self) -> Self:
        if self.name and self.name.startswith("m_") and len(self.name) == 34:
            raise ValueError("`name` must not look like a model id.")
        return self


class StoringOptions(ModelOptions, NameOptions):
    n_alphas: int | None = Field(None, ge=2, le=MAX_ALPHAS)
    """The size of the grid made from the data, before any extension: 100, or 25 under `auto`."""
    selection: Literal["min", "one_se"] = "min"
    """`one_se` takes the strongest penalty within one standard error of the best."""


class FitOptions(StoringOptions):
    alpha: Alpha | None = None
    """The strength of the penalty. If left out, cross-validation chooses it."""

    @model_validator(mode="after")
    def _folds_are_used(self) -> Self:
        if self.method == "ols" or self.alpha is not None:
            for option in ("folds", "fold_ids", "fold_column"):
                self.refuse(
                    option, "has no use when there is no alpha to choose. POST /cv takes it"
                )
        return self


class CvOptions(StoringOptions):
    method: Method | Literal["linear", "auto"] = "linear"
    """`linear` compares the first four on the same folds, and `auto` adds `additive`."""
    alphas: Alphas | None = None
    """A grid to use exactly as given. By default it is made from the data."""
    l1_ratios: list[Ratio] | None = Field(None, min_length=1, max_length=MAX_CURVES)
    """Elastic-net mixes to compare, one curve each."""
    degrees: Degrees | None = None
    """Degrees to compare, with curves for each."""
    refit: bool = True
    """Fits the choice on all training rows and stores it."""
    include_path: bool = False
    """Adds each term's raw coefficient at each alpha."""

    @model_validator(mode="after")
    def _search_is_sound(self) -> Self:
        if self.method not in ("linear", "auto", "elastic_net"):
            self.refuse("l1_ratios", "is only for methods `elastic_net` and `linear`")
        if not self.refit:
            self.refuse("name", "needs `refit`, or no model is stored")
        curves = (len(self.l1_ratios or [0]) + 3 * (self.method in ("linear", "auto"))) * len(
            self.degrees or [0]
        )
        if curves > MAX_CURVES:
            raise ValueError(f"That makes {curves} curves; the limit is {MAX_CURVES}.")
        return self


class SweepOptions(ModelOptions):
    alpha: Alpha | None = None
    """The strength of the penalty. If left out, cross-validation on all rows chooses it."""
    alphas: list[Alpha] | None = Field(None, min_length=1, max_length=MAX_CURVES)
    """Alphas to sweep over."""
    degrees: Degrees | None = None
    """Degrees to sweep over."""

    @model_validator(mode="after")
    def _one_sweep(self) -> Self:
        self.refuse_together("alphas", "degrees")
        if self.method in ("linear", "auto"):
            self.refuse("alphas", "needs one `method`: ridge, lasso or elastic_net")
        return self


class LearningCurveOptions(SweepOptions):
    sizes: list[Annotated[int, Field(ge=2, lt=2**40)]] | None = Field(
        None, min_length=1, max_length=MAX_CURVES
    )
    """Numbers of training rows. By default ten, from a twentieth of them up to all."""


class BiasVarianceOptions(SweepOptions):
    resamples: int = Field(200, ge=2, le=MAX_RESAMPLES)
    """How many times to draw rows, with replacement, and refit."""
    sample_size: int | None = Field(None, ge=2, le=10_000_000)
    """The rows in each resample. By default, as many as there are."""
    truth_column: ColumnName | None = None
    """The target without its noise, where that is known, as in a simulation."""


class ScoringOptions(TableOptions):
    model_id: Word
    """An id, or `name` for its newest version, `name:3` or `name@alias`."""


class EvaluateOptions(ScoringOptions):
    compare_to: Word | None = None
    """Another model of the same target, to score on the same rows."""
    target: ColumnName | None = None
    """The column that holds what happened. By default, the one named as in training."""
    weight_column: ColumnName | None = None
    """The column that holds the weights. By default, training's own if the table has it."""


class PredictOptions(ScoringOptions):
    strict: bool = False
    """Refuses the request if any row would be flagged."""
    interval: Share | None = None
    """Adds `lower` and `upper`, which hold a new row's target with this probability."""
    explain: bool = False
    """Adds `baseline` and `contributions`, which sum to the prediction on the link's scale."""
    keep: ColumnNames = Field(default_factory=list)
    """Columns of the table to return beside the predictions, such as its key."""


class DatasetOptions(FileOptions):
    uri: str | None = Field(None, max_length=4096)
    """A Parquet file or folder to register where it lies: an absolute path, or `s3://…`."""


class AliasRequest(Input):
    """Where an alias should point."""

    version: int = Field(ge=1, le=999_999_999)
    """The version to point at."""


def container_of(annotation: Any) -> type | None:
    """Whether an option repeats its key as a list, is JSON text as an object is, or neither."""
    if bool in get_args(annotation) and any(
        get_origin(each) is Annotated and container_of(each) for each in get_args(annotation)
    ):
        return dict  # `true`, or a list of lists.
    if get_origin(annotation) in (list, dict):
        return get_origin(annotation)  # type: ignore[no-any-return]
    return next(filter(None, map(container_of, get_args(annotation))), None)


def as_text(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """As a query string or a form carries them: a list repeats its key, and the rest is JSON."""
    found = []
    for name, value in options.items():
        is_flat = isinstance(value, list) and not any(isinstance(v, list | dict) for v in value)
        for each in value if is_flat else [value]:
            found.append((name, each if isinstance(each, str) else json.dumps(each)))
    return found
