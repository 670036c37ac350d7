"""What to fit and how to validate it, as the caller asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from service.arrays import Floats
from service.columns.conventions import Conventions
from service.features.terms import Interactions, MapSpec
from service.model.model import AlphaScale, Covariance, Method, Selection, WeightKind
from service.solver.families import FamilyName, TargetTransform

DEFAULT_FOLDS = 10
# Each fold of an additive model learns everything again, so it gets fewer.
ADDITIVE_FOLDS = 5
DEFAULT_L1_RATIO = 0.5


@dataclass(frozen=True)
class FitSpec:
    """The columns' roles, the hold-out, the features and the form of the objective."""

    target: str
    # By default it follows from the target.
    family: FamilyName | None = None
    # Whether a target of 0 and 1 is binomial by default.
    bits_are_labels: bool = False
    tweedie_power: float | None = None
    positive: str | None = None
    target_transform: TargetTransform | None = None
    offset_column: str | None = None
    exposure_column: str | None = None
    covariance: Covariance | Literal["auto"] = "auto"
    lags: int | None = None
    weight_kind: WeightKind = "precision"
    references: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    exclude_rows: Sequence[int] = ()
    categorical: Sequence[str] = ()
    conventions: Conventions = field(default_factory=Conventions)
    weights: Floats | None = None
    weight_column: str | None = None
    truth_column: str | None = None
    time_column: str | None = None
    group_column: str | None = None
    test_fraction: float | None = None
    test_from: str | float | None = None
    seed: int = 0
    interactions: Interactions = False
    feature_maps: Mapping[str, Sequence[MapSpec]] = field(default_factory=dict)
    penalty_factors: Mapping[str, float] = field(default_factory=dict)
    signs: Mapping[str, str] = field(default_factory=dict)
    max_pairs: int = 1_000
    standardize: bool = True
    fit_intercept: bool = True
    alpha_scale: AlphaScale = "mean"

    @property
    def offset_names(self) -> list[str]:
        return [name for name in (self.offset_column, self.exposure_column) if name is not None]


@dataclass(frozen=True)
class FoldSpec:
    """How the training rows are divided. By default `default_folds`, or as many as there can be."""

    folds: int | Literal["loo"] | None = None
    fold_ids: Sequence[int | str] | None = None
    fold_column: str | None = None
    default_folds: int = DEFAULT_FOLDS


class Estimator(NamedTuple):
    """A method with its mix of penalties: one curve over alpha."""

    method: Method
    l1_ratio: float | None

    @property
    def has_penalty(self) -> bool:
        return self.method not in ("ols", "additive")

    @classmethod
    def all_of(
        cls, method: Method | Literal["linear", "auto"], l1_ratios: Sequence[float] = ()
    ) -> "list[Estimator]":
        mixes = [cls("elastic_net", ratio) for ratio in l1_ratios or [DEFAULT_L1_RATIO]]
        estimators = [cls("ols", None), cls("ridge", 0.0), *mixes, cls("lasso", 1.0)]
        linear = [each for each in estimators if method in ("auto", "linear", each.method)]
        return linear + [ADDITIVE] * (method in ("auto", "additive"))


ADDITIVE = Estimator("additive", None)


class Candidate(NamedTuple):
    """All that cross-validation chooses."""

    estimator: Estimator
    degree: int
    alpha: float


@dataclass(frozen=True)
class Search:
    """The candidates that cross-validation compares."""

    estimators: Sequence[Estimator]
    alphas: Sequence[float] | None = None
    n_alphas: int = 100
    degrees: Sequence[int] = (1,)
    selection: Selection = "min"
