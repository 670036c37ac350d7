"""A fitting request's options and table, in the regression layer's terms."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ridgeline.schemas import options as wire
from service.columns.cells import label_of
from service.columns.conventions import Conventions
from service.errors import InvalidError
from service.features.terms import MapSpec
from service.formats.hints import Hints
from service.formats.payload import Payload
from service.operations.datasets import open_dataset
from service.operations.services import Services
from service.regression.spec import (
    ADDITIVE,
    ADDITIVE_FOLDS,
    DEFAULT_FOLDS,
    Estimator,
    FitSpec,
    FoldSpec,
    Search,
)
from service.table import Source

# Beside an additive model, the linear ones need only a coarse grid.
_AUTO_ALPHAS = 25


def open_table(
    services: Services, options: wire.ModelOptions, payload: Payload
) -> tuple[Source, FitSpec]:
    target = options.target
    if "y" in payload.fields and target is None:
        target = "y"
    if target is None and (payload or options.dataset_id) and "X" not in payload.fields:
        raise InvalidError("invalid_option", "Set `target` to the name of the column to predict.")
    labels = [name for name in (options.group_column, options.fold_column) if name is not None]
    others = (
        target,
        options.weight_column,
        options.time_column,
        options.offset_column,
        options.exposure_column,
        *labels,
    )
    hints = Hints(
        services.settings.max_body_bytes,
        expected=[target or ""],
        as_text=[*options.categorical, *labels],
        used=options.features and [*options.features, *filter(None, others)],
        unused=options.exclude,
        sheet=options.sheet,
        empty_rows=False,
    )
    source: Source
    if options.dataset_id is None:
        source = payload.table(hints, target or "y")
    else:
        refuse_second_table(payload)
        source = open_dataset(services, options.dataset_id, hints)
    if not source.n_rows:
        raise InvalidError("empty_table", "The table has no rows.")
    return source, _spec(options, target or "y")


def refuse_second_table(payload: Payload) -> None:
    if payload:
        raise InvalidError("invalid_body", "Give `dataset_id` or a table, not both.")


def fold_spec_of(options: wire.ModelOptions) -> FoldSpec:
    default = ADDITIVE_FOLDS if options.resolved_method in ("additive", "auto") else DEFAULT_FOLDS
    return FoldSpec(options.folds, options.fold_ids, options.fold_column, default)


def search_of(
    options: wire.ModelOptions,
    alphas: Sequence[float] | None,
    degrees: Sequence[int] | None = None,
    l1_ratios: Sequence[float] | None = None,
    n_alphas: int | None = None,
    selection: Literal["min", "one_se"] = "min",
) -> Search:
    ratios = l1_ratios or ([] if options.l1_ratio is None else [options.l1_ratio])
    degrees = degrees or [1 if options.degree is None else options.degree]
    estimators = Estimator.all_of(options.resolved_method, list(dict.fromkeys(ratios)))
    return Search(
        estimators,
        alphas,
        n_alphas or (_AUTO_ALPHAS if ADDITIVE in estimators else Search.n_alphas),
        list(dict.fromkeys(degrees)),
        selection,
    )


def conventions_of(options: wire.ModelOptions) -> Conventions:
    words = (
        word.strip().lower() if isinstance(word, str) else label_of(word)
        for word in options.missing_values
    )
    return Conventions(frozenset(words), options.decimal, options.date_order)


def _spec(options: wire.ModelOptions, target: str) -> FitSpec:
    pairs = options.interactions
    return FitSpec(
        target=target,
        family=options.family,
        bits_are_labels=options.method in ("linear", "additive", "auto"),
        tweedie_power=options.tweedie_power,
        positive=None if options.positive is None else _label(options.positive),
        target_transform=options.target_transform,
        offset_column=options.offset_column,
        exposure_column=options.exposure_column,
        covariance=options.covariance,
        lags=options.lags,
        weight_kind=options.weight_kind,
        references={name: _label(level) for name, level in options.references.items()},
        features=options.features,
        exclude=options.exclude,
        exclude_rows=options.exclude_rows,
        categorical=options.categorical,
        conventions=conventions_of(options),
        weights=None if options.weights is None else np.array(options.weights, dtype=np.float64),
        weight_column=options.weight_column,
        truth_column=options.truth_column
        if isinstance(options, wire.BiasVarianceOptions)
        else None,
        time_column=options.time_column,
        group_column=options.group_column,
        test_fraction=options.test_fraction,
        test_from=options.test_from,
        seed=options.seed,
        interactions=pairs
        if isinstance(pairs, bool)
        else [(first, second) for first, second in pairs],
        feature_maps={
            name: list(map(_map_request, each if isinstance(each, list) else [each]))
            for name, each in options.feature_maps.items()
        },
        penalty_factors=options.penalty_factors,
        signs=options.signs,
        max_pairs=FitSpec.max_pairs if options.max_pairs is None else options.max_pairs,
        standardize=options.standardize,
        fit_intercept=options.fit_intercept,
        alpha_scale=options.alpha_scale,
    )


def _label(given: str | bool | float) -> str:
    if isinstance(given, bool):
        return str(given).lower()
    return given if isinstance(given, str) else label_of(float(given))


def _map_request(given: wire.FeatureMap) -> MapSpec:
    match given:
        case (
            wire.PolynomialMap(degree=size)
            | wire.GaussianMap(count=size)
            | wire.SplineMap(knots=size)
        ):
            return MapSpec(given.kind, size)
        case wire.CyclicMap(period=period):
            return MapSpec(given.kind, period=period)
    return MapSpec(given.kind)
