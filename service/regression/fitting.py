"""From a solved path to a finished model."""

import numpy as np
from msgspec.structs import replace

from service.arrays import Floats, Mask
from service.columns.reading import Reading
from service.features.encoder import Encoder
from service.model.model import Calibration, Model
from service.regression import chart_data
from service.regression.calibration import calibrate
from service.regression.data.training_data import TrainingData
from service.regression.estimation.design import Design, overflow
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.factory import make_fitter
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.metrics import Scores
from service.regression.estimation.predictors import seen_terms
from service.regression.estimation.relations import find_relations
from service.regression.findings import checks
from service.regression.findings.fitted import Fitted
from service.regression.selection.choice import CrossValidation
from service.regression.spec import Candidate, Estimator
from service.runtime.work import stage
from service.solver.families import GAUSSIAN, Tweedie
from service.solver.penalty import Path
from service.solver.quadratic import Scaling
from service.solver.rows import Rows
from service.table import check_names

# A smaller hold-out makes too thin a chart, so training rows are drawn instead.
_CHARTED_HOLDOUT = 20
_CALIBRATING_HOLDOUT = 100


def fit(data: TrainingData, estimator: Estimator, alpha: float, degree: int) -> Model:
    with stage(0, 0.6):
        fitter = make_fitter(data, degree, alpha > 0)
        path = fitter.path(estimator, np.array([alpha]))
    with stage(0.6, 1):
        return _finish(fitter, Candidate(estimator, degree, alpha), path, None)


def refit(cv: CrossValidation) -> Model:
    """The chosen model. Cross-validation has already solved it on all training rows."""
    choice = cv.chosen
    path = choice.curve.path[choice.step : choice.step + 1]
    return _finish(choice.fitter, choice.candidate, path, cv)


def _finish(fitter: Fitter, candidate: Candidate, path: Path, cv: CrossValidation | None) -> Model:
    (estimator, degree, alpha), data, design = candidate, fitter.data, fitter.design
    spec, scaling, estimate = data.spec, fitter.scaling, fitter.estimate(estimator, alpha, path)
    if not np.isfinite(estimate.raw.sum()):
        raise overflow()
    scores, kept = estimate.scores, seen_terms(design.encoder, scaling)
    seen = data.subsample.rows_in(data.splits.training, design.encoder)
    unseen = data.subsample.rows_in(data.splits.holdout, design.encoder)
    seen_errors, unseen_errors = (
        rows.target - estimate.predictor.means(rows) for rows in (seen, unseen)
    )
    fitted = Fitted(
        fitter=fitter,
        estimate=estimate,
        alpha=alpha,
        alpha_was_given=alpha > 0 and cv is None,
        held_out=_held_out_loss(scores, cv),
        rows=seen,
    )
    encoder, readings = _pruned(design, scaling, kept)
    references = np.searchsorted(
        np.flatnonzero(kept), [at for at in estimate.references if kept[at]]
    )
    charts_holdout = len(unseen) >= _CHARTED_HOLDOUT
    charted = (unseen.target, unseen_errors) if charts_holdout else (seen.target, seen_errors)
    model = Model(
        method=estimator.method,
        alpha=alpha,
        l1_ratio=estimator.l1_ratio,
        alpha_scale=spec.alpha_scale,
        standardize=spec.standardize,
        fit_intercept=spec.fit_intercept,
        degree=degree,
        target=spec.target,
        feature_names=list(data.columns.names),
        readings=readings,
        missing_words=sorted(spec.conventions.missing_words),
        left_out=data.inspection.identifiers,
        encoder=encoder,
        low=scores.low,
        high=scores.high,
        mean=scaling.mean[:-1][kept],
        std=scaling.scale[:-1][kept],
        slopes=estimate.slopes[kept],
        baseline=estimate.baseline,
        coefficients=estimate.raw[:-1][kept],
        intercept=float(estimate.raw[-1]),
        references=references,
        kkt_residual=estimate.kkt_residual,
        train=scores.train,
        test=scores.test,
        findings=checks.of_fit(fitted, encoder.n_terms - len(references), cv),
        selected=chart_data.selected(cv, fitted.standardized) if cv else None,
        inference=estimate.inference,
        calibration=_calibration(estimate, cv, (seen, seen_errors), (unseen, unseen_errors)),
        scatter=chart_data.scatter(*charted, held_out=charts_holdout),
        family=data.family.name,
        tweedie_power=data.family.power if type(data.family) is Tweedie else None,
        labels=data.splits.roles.labels,
        target_transform=spec.target_transform,
        log_factor=estimate.predictor.log_factor,
        weight_kind=spec.weight_kind,
        relations=find_relations(fitter.full, estimate.dependent, kept),
        ranking=scores.ranking,
    )
    if readings or not encoder.is_linear or len(encoder.gaps):
        check_names(model.term_names, "term")
    return model


def _calibration(
    estimate: Estimate,
    cv: CrossValidation | None,
    seen: tuple[Rows, Floats],
    unseen: tuple[Rows, Floats],
) -> Calibration | None:
    """From the hold-out's residuals or from the folds', whichever are more."""
    family, inference, (rows, residuals) = estimate.predictor.family, estimate.inference, unseen
    if family.name == "binomial" or (inference and inference.factor is not None):
        return None
    found, inflation = (rows.target - residuals, rows.target, rows.weights), 1.0
    if cv and len((of_folds := cv.chosen.held_out())[0]) > len(residuals):
        found = of_folds
    n, freedom = estimate.scores.train.n, estimate.model_freedom
    if (
        len(found[0]) < _CALIBRATING_HOLDOUT
        and (inference or family != GAUSSIAN)
        and freedom <= n / 2
        and not cv
    ):
        # Training residuals will do for so simple a fit, widened by what it took from them.
        rows, residuals = seen
        found, inflation = (
            (rows.target - residuals, rows.target, rows.weights),
            np.sqrt((n + freedom) / (n - freedom)),
        )
    return calibrate(family, *found, inflation) if len(found[0]) else None


def _held_out_loss(scores: Scores, cv: CrossValidation | None) -> tuple[float, int] | None:
    """With its number of rows. A hold-out is preferred, unless it is tiny beside the folds."""
    train, test = scores.train, scores.test
    if cv and not (test and test.n > train.n / 10):
        return cv.chosen.mean_loss, train.n
    return (test.mean_deviance, test.n) if test else None


def _pruned(design: Design, scaling: Scaling, kept: Mask) -> tuple[Encoder, dict[str, Reading]]:
    """The encoder and readings without unseen terms, and with every column's mean to fill gaps."""
    encoder, columns = design.encoder, design.columns
    readings = dict(columns.readings)
    for name, span in zip(columns.categories, encoder.level_spans, strict=False):
        levels = [
            level for level, seen in zip(readings[name].levels, kept[span], strict=True) if seen
        ]
        readings[name] = Reading("category", levels=tuple(levels))
    fill = encoder.fill.copy()
    fill[encoder.plain] = scaling.mean[: len(encoder.plain)]
    counts = [int(kept[span].sum()) for span in encoder.level_spans]
    gaps = encoder.gaps[kept[encoder.gap_terms]]
    return replace(encoder, fill=fill, gaps=gaps, level_counts=counts), readings
