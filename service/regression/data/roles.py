"""Which column plays which part, in the table's own spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import TypeVar

from service.errors import InvalidError, shown
from service.regression.spec import FitSpec, FoldSpec
from service.table import check_names, find_columns

Value = TypeVar("Value")


def assign_roles(
    spec: FitSpec, fold_spec: FoldSpec | None, names: Sequence[str]
) -> tuple[FitSpec, FoldSpec | None]:
    """The same request with every name resolved, and `features` filled in."""

    def one(name: str | None) -> str | None:
        return None if name is None else find_columns([name], names)[0]

    def several(wanted: Sequence[str]) -> list[str]:
        return find_columns(wanted, names) if wanted else []

    def keyed(options: Mapping[str, Value]) -> dict[str, Value]:
        return dict(zip(several(list(options)), options.values(), strict=True))

    roles = {
        "target": one(spec.target),
        "weight_column": one(spec.weight_column),
        "offset_column": one(spec.offset_column),
        "exposure_column": one(spec.exposure_column),
        "truth_column": one(spec.truth_column),
        "time_column": one(spec.time_column),
        "group_column": one(spec.group_column),
    }
    if fold_spec and fold_spec.fold_column is not None:
        fold_spec = replace(fold_spec, fold_column=one(fold_spec.fold_column))
    taken = {*roles.values(), fold_spec and fold_spec.fold_column}
    excluded = several(spec.exclude)
    if spec.features is None:
        taken.update(excluded)
        features = [name for name in names if name not in taken]
    else:
        check_names(spec.features)
        features = [name for name in several(spec.features) if name not in excluded]
    resolved = replace(
        spec,
        features=features,
        categorical=several(spec.categorical),
        feature_maps=keyed(spec.feature_maps),
        penalty_factors=keyed(spec.penalty_factors),
        signs=keyed(spec.signs),
        references=keyed(spec.references),
        interactions=spec.interactions
        if isinstance(spec.interactions, bool)
        else [tuple(several(pair)) for pair in spec.interactions],  # type: ignore[misc]
        **roles,  # type: ignore[arg-type]
    )
    _check(resolved, features)
    return resolved, fold_spec


def _check(spec: FitSpec, features: list[str]) -> None:
    others = (spec.weight_column, spec.truth_column, *spec.offset_names, *spec.categorical)
    if spec.target in others or spec.target in features:
        raise InvalidError(
            "invalid_option",
            f"{shown(spec.target)} is the target, so it cannot have another role.",
            column=spec.target,
        )
    if not features:
        raise InvalidError("no_features", "The table has no column left to use as a feature.")
    pairs = () if isinstance(spec.interactions, bool) else spec.interactions
    named = {
        option: getattr(spec, option)
        for option in ("feature_maps", "penalty_factors", "signs", "references")
    }
    for option, names in {**named, "interactions": list(chain(*pairs))}.items():
        for name in set(names).difference(features) if names else ():
            raise InvalidError(
                "invalid_option",
                f"`{option}` names {shown(name)}, which is not one of the features.",
                column=name,
            )
