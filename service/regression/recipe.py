"""What to fit and how to validate it, as the caller asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from service.compiled import Floats
from service.features.blueprint import MapRequest
from service.features.reading import Conventions

Method = Literal["ols", "ridge", "lasso", "elastic_net"]
AlphaScale = Literal["mean", "sum"]
Selection = Literal["min", "one_se"]

DEFAULT_FOLDS = 10
DEFAULT_L1_RATIO = 0.5


@dataclass(frozen=True)
class Recipe:
    """The columns' roles, the hold-out, the features and the form of the objective."""

    target: str
    features: Sequence[str] | None = None
    exclude: Sequence[str] = ()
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
    interactions: bool = False
    feature_maps: Mapping[str, MapRequest] = field(default_factory=dict)
    penalty_factors: Mapping[str, float] = field(default_factory=dict)
    signs: Mapping[str, str] = field(default_factory=dict)
    standardize: bool = True
    fit_intercept: bool = True
    alpha_scale: AlphaScale = "mean"


@dataclass(frozen=True)
class Folding:
    """How the training rows are divided. By default ten folds, or as many as there can be."""

    folds: int | Literal["loo"] | None = None
    fold_ids: Sequence[int | str] | None = None
    fold_column: str | None = None


@dataclass(frozen=True)
class Family:
    """A method with its mix of penalties: one curve over alpha."""

    method: Method
    l1_ratio: float | None

    @classmethod
    def all_of(
        cls, method: Method | Literal["auto"], l1_ratios: Sequence[float] = ()
    ) -> "list[Family]":
        mixes = [cls("elastic_net", ratio) for ratio in l1_ratios or [DEFAULT_L1_RATIO]]
        families = [cls("ols", None), cls("ridge", 0.0), *mixes, cls("lasso", 1.0)]
        return [family for family in families if method in ("auto", family.method)]


@dataclass(frozen=True)
class Search:
    """The candidates that cross-validation compares."""

    families: Sequence[Family]
    alphas: Sequence[float] | None = None
    n_alphas: int = 100
    degrees: Sequence[int] = (1,)
    selection: Selection = "min"
