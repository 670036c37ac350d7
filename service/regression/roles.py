"""Which column plays which part, in the table's own spelling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from service.errors import InvalidError, shown
from service.regression.recipe import Folding, Recipe
from service.table import check_names, find_columns

Value = TypeVar("Value")


def assign_roles(
    recipe: Recipe, folding: Folding | None, names: Sequence[str]
) -> tuple[Recipe, Folding | None]:
    """The same request with every name resolved, and `features` filled in."""

    def one(name: str | None) -> str | None:
        return None if name is None else find_columns([name], names)[0]

    def several(wanted: Sequence[str]) -> list[str]:
        return find_columns(wanted, names) if wanted else []

    def keyed(options: Mapping[str, Value]) -> dict[str, Value]:
        return dict(zip(several(list(options)), options.values(), strict=True))

    roles = {
        "target": one(recipe.target),
        "weight_column": one(recipe.weight_column),
        "truth_column": one(recipe.truth_column),
        "time_column": one(recipe.time_column),
        "group_column": one(recipe.group_column),
    }
    if folding and folding.fold_column is not None:
        folding = replace(folding, fold_column=one(folding.fold_column))
    taken = {*roles.values(), folding and folding.fold_column}
    excluded = several(recipe.exclude)
    if recipe.features is None:
        taken.update(excluded)
        features = [name for name in names if name not in taken]
    else:
        check_names(recipe.features)
        features = [name for name in several(recipe.features) if name not in excluded]
    resolved = replace(
        recipe,
        features=features,
        categorical=several(recipe.categorical),
        feature_maps=keyed(recipe.feature_maps),
        penalty_factors=keyed(recipe.penalty_factors),
        signs=keyed(recipe.signs),
        **roles,  # type: ignore[arg-type]
    )
    _check(resolved, features)
    return resolved, folding


def _check(recipe: Recipe, features: list[str]) -> None:
    others = (recipe.weight_column, recipe.truth_column, *recipe.categorical)
    if recipe.target in others or recipe.target in features:
        raise InvalidError(
            "invalid_option",
            f"{shown(recipe.target)} is the target, so it cannot have another role.",
            column=recipe.target,
        )
    if not features:
        raise InvalidError("no_features", "The table has no column left to use as a feature.")
    for option in ("feature_maps", "penalty_factors", "signs"):
        for name in getattr(recipe, option).keys() - features if getattr(recipe, option) else ():
            raise InvalidError(
                "invalid_option",
                f"`{option}` names {shown(name)}, which is not one of the features.",
                column=name,
            )
