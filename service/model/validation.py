"""Checks that a model from outside hangs together, before any kernel indexes with it."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ridgeline.limits import MAX_BASIS, MAX_COLUMNS, MAX_DEGREE
from service.columns.values import Columns
from service.errors import InvalidError
from service.features.additive import NO_AXIS, Axis
from service.features.powers import check_expansion
from service.features.raw_units import RawUnits
from service.limits import LARGEST_NUMBER, MAX_TERMS
from service.model.model import Model
from service.model.profile import level_bins
from service.runtime.work import checkpoint
from service.table import check_names

# Each part's name and whether it is valid. They are lazy, so a check may rely on those before it.
Checks = Iterator[tuple[str, bool]]


def validate_model(model: Model) -> None:
    groups = (_inputs, _fit, _intervals, _tables, _summaries)
    for part, holds in chain.from_iterable(group(model) for group in groups):
        if not holds:
            raise InvalidError(
                "invalid_model",
                f"The model's `{part}` does not agree with the rest. Import an export unchanged.",
            )
    check_names(model.feature_names)
    check_names(model.term_names, "term")


def _inputs(model: Model) -> Checks:
    columns, encoder = model.columns, model.encoder
    yield "feature_names", 0 < len(model.feature_names) <= MAX_COLUMNS
    yield (
        "readings",
        model.readings.keys() <= set(model.feature_names)
        and all(
            (reading.kind == "category") == bool(reading.levels)
            and reading.kind != "identifier"
            and 1800 < reading.first_year < 2100
            for reading in model.readings.values()
        ),
    )
    yield (
        "role_readings",
        all(
            reading.kind in ("number", "boolean", "date") and 1800 < reading.first_year < 2100
            for reading in (model.role_readings or {}).values()
        ),
    )
    n_numbers, powers = len(columns.numbers), encoder.powers
    monomials = powers.monomials if powers else []
    used = [
        *encoder.plain.tolist(),
        *encoder.gaps.tolist(),
        *(each.column for each in encoder.maps),
        *(each.column for each in encoder.offsets),
    ]
    yield "encoder", all(0 <= column < n_numbers for column in used)
    yield (
        "encoder",
        encoder.level_counts
        in ([], [len(columns.reading(name).levels) for name in columns.categories]),
    )
    yield (
        "maps",
        all(
            each.period > 0
            and (
                each.kind in ("log", "cyclic")
                or 1 + (each.kind == "spline") <= each.size <= MAX_BASIS
            )
            for each in encoder.maps
        ),
    )
    n_columns = n_numbers + len(encoder.level_counts)
    yield (
        "crosses",
        len(encoder.fill) == n_numbers
        and len(encoder.crosses) <= MAX_TERMS
        and all(
            0 <= min(each.first, each.second) <= max(each.first, each.second) < n_columns
            and _bounded(np.array([each.first_centre, each.second_centre]))
            for each in encoder.crosses
        ),
    )
    known: set[tuple[int, ...]] = {(column,) for column in encoder.plain.tolist()}
    for monomial in monomials:
        lower = {monomial[:at] + monomial[at + 1 :] for at in range(len(monomial))}
        yield (
            "powers",
            2 <= len(monomial) <= MAX_DEGREE
            and lower <= known
            and list(monomial) == sorted(monomial),
        )
        known.add(monomial)
    check_expansion(monomials)
    by_column = [
        encoder.fill,
        model.low,
        model.high,
        *([powers.centre, powers.unit] if powers else []),
    ]
    yield "low", all(len(array) == n_numbers and _bounded(array) for array in by_column)


def _fit(model: Model) -> Checks:
    encoder, n_terms = model.encoder, model.encoder.n_terms
    yield (
        "slopes",
        n_terms <= MAX_TERMS
        and all(
            len(array) == n_terms
            for array in (model.mean, model.std, model.slopes, model.coefficients)
        ),
    )
    yield "std", bool((model.std >= 0).all()) and _bounded(model.std) and _bounded(model.mean)
    yield "coefficients", _same_fit(model)
    yield "references", all(encoder.n_dense <= term < n_terms for term in model.references.tolist())
    yield "train", all(each.mse >= 0 and each.n > 0 for each in (model.train, model.test) if each)
    yield "alpha", model.alpha >= 0 and 0 <= (model.l1_ratio or 0) <= 1
    yield (
        "family",
        (
            (model.family == "binomial") == (model.labels is not None)
            and (model.family == "tweedie") == (1 < (model.tweedie_power or 0) < 2)
            and (model.family == "gaussian" or model.target_transform is None)
            and (model.target_transform is not None or model.log_factor == 0)
        ),
    )
    if relations := model.relations:
        terms = [*relations.terms.tolist(), *relations.leads.tolist()]
        yield (
            "relations",
            (
                0 < len(relations.weights) == len(relations.terms) * len(relations.leads)
                and all(0 <= term < n_terms for term in terms)
                and bool((np.diff(relations.terms) > 0).all())
            ),
        )


def _intervals(model: Model) -> Checks:
    n_terms = model.encoder.n_terms
    if inference := model.inference:
        size = len(inference.factor or b"")
        yield (
            "inference",
            len(inference.std_errors) == n_terms and size % (8 * max(n_terms, 1)) == 0,
        )
        yield (
            "inference",
            min(inference.residual_std, inference.mean_share) >= 0 < inference.degrees_of_freedom,
        )
        yield (
            "inference",
            size <= 8 * n_terms**2
            and bool(np.isfinite(np.frombuffer(inference.factor or b"")).all()),
        )
    if calibration := model.calibration:
        yield "calibration", 0 < len(calibration.quantiles) <= calibration.n
        if widths := calibration.widths:
            yield "calibration", _in_step(widths.knots, widths.below, widths.above, widths.zeros)


def _tables(model: Model) -> Checks:
    columns, n_terms = model.columns, model.encoder.n_terms
    if tables := model.additive:
        yield "additive", all(_is_sound(axis, columns) for axis in tables.axes) and not n_terms
        yield (
            "additive",
            all(
                0 <= first < len(tables.axes) and NO_AXIS <= second < len(tables.axes)
                for first, second in tables.blocks
            ),
        )
        yield "additive", tables.layout[-1, 2] == len(tables.values) and _bounded(tables.values)
    yield "method", (model.method == "additive") == (tables is not None)


def _summaries(model: Model) -> Checks:
    columns, n_numbers = model.columns, len(model.columns.numbers)
    yield "scatter", len(model.scatter.predicted) == len(model.scatter.residuals) <= 10_000
    yield (
        "importances",
        all(
            0 < len(set(names)) == len(names) and set(names) <= set(model.feature_names)
            for names, _ in model.importances
        ),
    )
    if ranking := model.ranking:
        yield "ranking", _in_step(ranking.false_positive_rate, ranking.true_positive_rate)
        yield "ranking", _in_step(ranking.predicted, ranking.observed)
    if profile := model.profile:
        n_edges = len(profile.edges) // max(n_numbers, 1)
        bins = [
            len(level_bins(np.zeros(len(columns.reading(name).levels), np.int64))) + 2
            for name in columns.categories
        ]
        yield (
            "profile",
            (
                len(profile.edges) == n_numbers * n_edges
                and n_edges <= 100
                and len(profile.numbers) == n_numbers * (n_edges + 2)
                and (n_edges > 0 or not n_numbers)
                and list(map(len, profile.categories)) == bins
                and all((counts >= 0).all() for counts in (profile.numbers, *profile.categories))
            ),
        )
    if selected := model.selected:
        curves = [
            selected.mean_mse,
            selected.se_mse,
            selected.train_mse,
            *selected.deviance_curves,
            *selected.paths.values(),
        ]
        yield "selected", all(len(curve) == len(selected.alphas) for curve in curves)
        yield (
            "selected",
            0 <= selected.step < len(selected.alphas) <= 10_000 and len(selected.paths) <= 100,
        )


def _is_sound(axis: Axis, columns: Columns) -> bool:
    if axis.kind != "levels":
        return (
            0 <= axis.column < len(columns.numbers)
            and _in_step(axis.knots)
            and _bounded(axis.knots)
            and bool((np.diff(axis.knots) > 0).all())
        )
    return 0 <= axis.column < len(columns.categories) and np.array_equal(
        axis.nodes, np.arange(len(columns.reading(columns.categories[axis.column]).levels))
    )


def _in_step(*arrays: np.ndarray) -> bool:
    return all(0 < len(array) == len(arrays[0]) <= 10_000 for array in arrays)


def _bounded(array: np.ndarray) -> bool:
    return bool((np.abs(array) <= 1e15 * LARGEST_NUMBER).all())


def _same_fit(model: Model) -> bool:
    """Whether the coefficients that are reported are those of the slopes that predict."""
    with np.errstate(over="ignore", invalid="ignore"):
        parts = np.append(-model.centre * model.slopes, model.baseline * model.fit_intercept)
        stable = np.append(model.slopes, parts.sum())
        units = RawUnits(model.encoder)
        size = np.append(np.abs(model.slopes), np.abs(parts).sum() + np.sqrt(abs(model.train.mse)))
        for target, term, factor in units.entries:
            checkpoint()
            size[target] += min(abs(factor), 10**300) * abs(stable[term])
        gap = np.abs(units.apply(stable) - np.append(model.coefficients, model.intercept))
        return bool((gap <= 1e-6 * size + 1e-300).all())
