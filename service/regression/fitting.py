"""From a solved path to a finished model."""

import numpy as np
from msgspec.structs import replace

from service.compiled import Mask
from service.errors import InvalidError, shown
from service.features.encoder import Encoder
from service.features.reading import Reading
from service.limits import SMALLEST_NUMBER
from service.regression import findings, sketches
from service.regression.design import overflow
from service.regression.estimate import Estimate
from service.regression.model import Metrics, Model
from service.regression.recipe import Family
from service.regression.sample import Sample
from service.regression.scoring import Tally, tally
from service.regression.selection import Validation
from service.regression.study import Study
from service.regression.training import Training
from service.regression.uncertainty import calibrate, infer
from service.regression.verdict import Verdict
from service.solver.penalty import Path
from service.table import check_names
from service.work import stage

# A smaller hold-out makes too thin a chart, so training rows are drawn instead.
_CHARTED_HOLDOUT = 20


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
    recipe, scaling, kept = sample.recipe, whole.problem.scaling, whole.seen_terms
    estimate = Estimate.of(whole, path, alpha == 0)
    train_tally, test_tally = tally(whole, estimate.line)
    _check_small(sample, train_tally)
    train, test = train_tally.metrics(scaling.intercept), test_tally.metrics(scaling.intercept)
    assert train is not None
    if not np.isfinite(estimate.raw.sum() + train.mse + (test.mse if test else 0)):
        raise overflow()

    excerpt, partition = sample.excerpt, sample.partition
    seen = lens.rows(excerpt, excerpt.index(partition.training))
    unseen = lens.rows(excerpt, excerpt.index(partition.holdout))
    seen_errors, unseen_errors = (rows.y - estimate.line.predict(rows) for rows in (seen, unseen))
    standardized = estimate.slopes * scaling.scale[:-1]
    verdict = Verdict(
        whole=whole,
        alpha=alpha,
        alpha_was_given=alpha > 0 and validation is None,
        train=train,
        held_out=_held_out_error(train, test, validation),
        rows=seen,
        residuals=seen_errors,
        standardized=standardized,
    )
    encoder, readings = _pruned(whole, kept)
    references = np.searchsorted(np.flatnonzero(kept), whole.references if alpha == 0 else [])
    has_values, charts_holdout = np.isfinite(train_tally.low), len(unseen) >= _CHARTED_HOLDOUT
    charted = (unseen.y, unseen_errors) if charts_holdout else (seen.y, seen_errors)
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
        low=np.where(has_values, train_tally.low, 0),
        high=np.where(has_values, train_tally.high, 0),
        mean=scaling.mean[:-1][kept],
        std=scaling.scale[:-1][kept],
        slopes=estimate.slopes[kept],
        baseline=estimate.baseline,
        coefficients=estimate.raw[:-1][kept],
        intercept=float(estimate.raw[-1]),
        references=references,
        kkt_residual=float(path.kkt_residuals[0]),
        train=train,
        test=test,
        findings=[
            *verdict.findings(),
            *findings.about_terms(whole, estimate.slopes, alpha, encoder.n_terms - len(references)),
            *(findings.about_choice(validation.chosen) if validation else ()),
            *findings.about_table(sample),
        ],
        selected=sketches.selected(validation, standardized) if validation else None,
        inference=infer(whole, estimate, train.mse) if alpha == 0 else None,
        calibration=calibrate(unseen_errors, unseen.weights, validation),
        scatter=sketches.scatter(*charted, held_out=charts_holdout),
    )
    if readings or not encoder.is_linear or len(encoder.gaps):
        check_names(model.term_names, "term")
    return model


def _held_out_error(
    train: Metrics, test: Metrics | None, validation: Validation | None
) -> tuple[float, int] | None:
    """With its number of rows. A hold-out is preferred, unless it is tiny beside the folds."""
    if validation and not (test and test.n > train.n / 10):
        return validation.chosen.mean_mse, train.n
    return (test.mse, test.n) if test else None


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
    gaps = encoder.gaps[kept[encoder.gap_terms]]
    return replace(encoder, fill=fill, gaps=gaps, level_counts=counts), readings


def _check_small(sample: Sample, train: Tally) -> None:
    sizes = np.append(np.maximum(np.abs(train.low), np.abs(train.high)), train.largest_y)
    for position in np.flatnonzero((sizes > 0) & (sizes < SMALLEST_NUMBER)):
        name = [*sample.columns.numbers, sample.recipe.target][position]
        raise InvalidError(
            "number_out_of_range",
            f"All of column {shown(name)} is smaller than {SMALLEST_NUMBER:g}. Rescale it.",
            column=name,
        )
