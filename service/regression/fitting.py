"""From a solved path to a finished model."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from service.compiled import Floats, Mask
from service.errors import InvalidError, shown
from service.features.encoder import Encoder
from service.features.reading import Reading
from service.limits import SMALLEST_NUMBER
from service.regression import findings
from service.regression.design import overflow
from service.regression.model import Model, Scatter, Selected
from service.regression.raw_units import RawUnits
from service.regression.recipe import Family
from service.regression.sample import Sample
from service.regression.scoring import Line, Tally, tally
from service.regression.selection import Validation
from service.regression.study import Study
from service.regression.training import Training
from service.regression.uncertainty import calibrate, infer
from service.regression.verdict import Verdict
from service.solver.penalty import Path
from service.solver.refinement import Refined, refine
from service.table import check_names
from service.work import stage

_CHART_POINTS, _CHART_STEPS, _CHART_PATHS = 600, 200, 10
# Least squares is refined when that is cheap, or when a term's variance is inflated this much.
_CHEAP_CELLS, _INFLATED = 100_000, 1e3


def fit(sample: Sample, family: Family, alpha: float, degree: int) -> Model:
    with stage(0, 0.6):
        study = Study.of(sample, degree, alpha > 0)
        path = study.whole.path(family, np.array([alpha]))
    with stage(0.6, 1):
        return _finish(study, family, alpha, degree, path, None)


def refit(validation: Validation) -> Model:
    """The chosen model. Cross-validation has already solved it on all training rows."""
    choice = validation.chosen
    curve = choice.curve
    path = curve.path[choice.step : choice.step + 1]
    return _finish(choice.study, curve.family, choice.alpha, curve.degree, path, validation)


def _finish(
    study: Study,
    family: Family,
    alpha: float,
    degree: int,
    path: Path,
    validation: Validation | None,
) -> Model:
    whole, sample, lens = study.whole, study.sample, study.design.lens
    recipe, scaling, raw_units = sample.recipe, whole.problem.scaling, RawUnits(lens.encoder)
    refined = _refined(whole) if alpha == 0 else None
    if refined is not None:
        terms = whole.least_squares.terms
        path = Path(terms, (refined.high * scaling.scale)[None, terms], path.kkt_residuals)
    line = Line.of(whole.fits(path), lens.encoder.n_dense)
    kept = whole.seen_terms
    slopes = np.where(kept, line.slopes, 0) if refined is None else refined.high[:-1]
    level = scaling.level(slopes)
    if refined is None:
        raw = raw_units.apply(np.append(slopes, level - scaling.centre[:-1] @ slopes))
    else:
        raw = raw_units.exactly(refined)
    train_tally, test_tally = tally(whole, line)
    _check_small(sample, train_tally)
    train, test = train_tally.metrics(scaling.intercept), test_tally.metrics(scaling.intercept)
    assert train is not None
    if not np.isfinite([*raw[-1:], raw.sum(), train.mse, test.mse if test else 0]).all():
        raise overflow()

    excerpt, partition = sample.excerpt, sample.partition
    seen, unseen = (
        lens.rows(excerpt, excerpt.index(span)) for span in (partition.training, partition.holdout)
    )
    seen_errors, unseen_errors = seen.y - line.predict(seen), unseen.y - line.predict(unseen)
    held_out = [
        (unseen_errors, unseen.weights),
        *([validation.chosen.residuals()] if validation else []),
    ]
    residuals, weights = max(held_out, key=lambda pair: len(pair[0]))
    honest_error = (test.mse, test.n) if test else None
    if validation and not (test and test.n > train.n / 10):
        honest_error = validation.chosen.mean_mse, train.n
    standardized = slopes * scaling.scale[:-1]
    given = alpha > 0 and validation is None
    verdict = Verdict(whole, alpha, given, train, honest_error, seen, seen_errors, standardized)
    squared_error = refined.squared_error if refined else train.mse * scaling.weight
    encoder, readings = _pruned(whole, kept)
    is_reference = np.isin(np.arange(len(kept)), whole.references if alpha == 0 else [])
    finite = np.isfinite(train_tally.low)
    model = Model(
        method=family.method,
        alpha=alpha,
        l1_ratio=family.l1_ratio,
        alpha_scale=recipe.alpha_scale,
        standardize=recipe.standardize,
        fit_intercept=recipe.fit_intercept,
        degree=degree,
        target=recipe.target,
        feature_names=list(sample.columns.names),
        readings=readings,
        missing_words=sorted(recipe.conventions.missing_words),
        left_out=list(sample.identifiers),
        encoder=encoder,
        low=np.where(finite, train_tally.low, 0),
        high=np.where(finite, train_tally.high, 0),
        mean=scaling.mean[:-1][kept],
        std=scaling.scale[:-1][kept],
        slopes=slopes[kept],
        baseline=level if scaling.intercept else float(scaling.mean[:-1] @ slopes),
        coefficients=raw[:-1][kept],
        intercept=float(raw[-1]),
        references=np.flatnonzero(is_reference[kept]),
        kkt_residual=float(path.kkt_residuals[0]),
        train=train,
        test=test,
        findings=[
            *verdict.findings(),
            *findings.about_terms(whole, slopes, alpha, int(kept.sum() - is_reference.sum())),
            *(findings.about_choice(validation.chosen) if validation else ()),
            *findings.about_table(sample),
        ],
        selected=_selected(validation, standardized) if validation else None,
        inference=infer(whole, raw_units, squared_error, kept) if alpha == 0 else None,
        calibration=calibrate(residuals, weights) if len(residuals) else None,
        scatter=_scatter(True, unseen.y, unseen_errors)
        if len(unseen) >= 20
        else _scatter(False, seen.y, seen_errors),
    )
    if readings or not encoder.is_linear or len(encoder.gaps):
        check_names(model.term_names, "term")
    return model


def _refined(whole: Training) -> Refined | None:
    solution, sample = whole.least_squares, whole.design.sample
    cheap = sample.partition.n_train * whole.problem.n_terms <= _CHEAP_CELLS
    inflation = np.einsum("ij,ij->i", solution.factor, solution.factor)[
        : whole.design.lens.encoder.n_dense
    ]
    if not (cheap or whole.design.lens.encoder.powers or inflation.max(initial=0.0) > _INFLATED):
        return None
    refined = refine(
        solution, whole.problem.scaling, partial(whole.design.reduce, whole.span, exact=True)
    )
    return refined if np.isfinite(refined.high).all() and np.isfinite(refined.low).all() else None


def _pruned(whole: Training, kept: Mask) -> tuple[Encoder, dict[str, Reading]]:
    """The encoder and readings without unseen terms, and with every column's mean to fill gaps."""
    encoder, columns = whole.design.lens.encoder, whole.design.sample.columns
    readings = dict(columns.readings)
    for name, span in zip(columns.categories, encoder.level_spans, strict=False):
        levels = [
            level for level, seen in zip(readings[name].levels, kept[span], strict=True) if seen
        ]
        readings[name] = Reading("category", levels=tuple(levels))
    fill = encoder.fill.copy()
    fill[encoder.plain] = whole.problem.scaling.mean[: len(encoder.plain)]
    counts = [int(kept[span].sum()) for span in encoder.level_spans]
    return replace(
        encoder, fill=fill, gaps=encoder.gaps[kept[encoder.gap_terms]], level_counts=counts
    ), readings


def _check_small(sample: Sample, train: Tally) -> None:
    sizes = np.append(np.maximum(np.abs(train.low), np.abs(train.high)), train.largest_y)
    for position in np.flatnonzero((sizes > 0) & (sizes < SMALLEST_NUMBER)):
        name = [*sample.columns.numbers, sample.recipe.target][position]
        raise InvalidError(
            "number_out_of_range",
            f"All of column {shown(name)} is smaller than {SMALLEST_NUMBER:g}. Rescale it.",
            column=name,
        )


def _selected(validation: Validation, standardized: Floats) -> Selected:
    choice = validation.chosen
    curve, study = choice.curve, choice.study
    path = curve.path
    sizes = np.abs(standardized[path.terms]) + 1e-6 * np.abs(path.coefficients[-1])
    largest = [at for at in np.argsort(-sizes)[:_CHART_PATHS].tolist() if sizes[at]]
    names = study.design.lens.encoder.term_names(study.sample.columns)
    return Selected(
        validation.selection, len(study.test_cells), choice.step,
        curve.alphas, curve.mean_mse, curve.se_mse, curve.train_mse,
        {names[path.terms[at]]: path.coefficients[:, at].copy() for at in largest},
    )  # fmt: skip


def _scatter(held_out: bool, y: Floats, residuals: Floats) -> Scatter:
    step = -(-len(y) // _CHART_POINTS) or 1
    points = np.array([(y - residuals)[::step], residuals[::step]])
    if points.size:
        grain = np.ptp(points, axis=1, keepdims=True) / _CHART_STEPS
        points = np.where(
            grain > 0, np.round(points / np.where(grain > 0, grain, 1)) * grain, points
        )
    return Scatter(held_out, *points[:, np.argsort(points[0])])
