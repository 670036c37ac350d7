"""From a solved path to a finished model."""

from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace

from service.arrays import Mask
from service.columns.levels import UNSEEN
from service.columns.reading import Reading
from service.columns.values import Columns
from service.errors import InvalidError
from service.model.model import Model, Profile
from service.model.profile import profile_of
from service.regression import chart_data
from service.regression.calibration import calibration_of
from service.regression.data.training_data import TrainingData
from service.regression.estimation.additive.fitter import AdditiveFitter
from service.regression.estimation.design import overflow
from service.regression.estimation.estimate import Estimate
from service.regression.estimation.factory import make_estimate, make_fitter
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.predictors import seen_terms
from service.regression.estimation.relations import find_relations
from service.regression.findings import checks
from service.regression.findings.fitted import Fitted
from service.regression.selection.choice import Choice, CrossValidation, cross_validate
from service.regression.spec import Candidate, Estimator, Search
from service.runtime.work import stage
from service.solver.families import Tweedie
from service.solver.penalty import Path
from service.table import check_names

# A smaller hold-out makes too thin a chart, so training rows are drawn instead.
_CHARTED_HOLDOUT = 20


def fit(data: TrainingData, estimator: Estimator, alpha: float, degree: int) -> Model:
    """If the data has folds, they go forward in time, and serve only the intervals."""
    forward = None
    with stage(0, 0.6):
        if data.splits.forward and data.family.name != "binomial":
            with suppress(InvalidError):  # An early fold may fail where all the rows will not.
                forward = cross_validate(data, Search([estimator], [alpha], degrees=[degree])).best
        fitter = make_fitter(data, degree, alpha > 0) if forward is None else forward.fitter
        assert isinstance(fitter, Fitter)
        path = fitter.path(estimator, np.array([alpha])) if forward is None else forward.curve.path
    with stage(0.6, 1):
        return _finish(fitter, Candidate(estimator, degree, alpha), path, None, forward)


def refit(cv: CrossValidation) -> Model:
    """The chosen model. Cross-validation has already solved it on all training rows."""
    choice = cv.chosen
    path = choice.curve.path[choice.step : choice.step + 1]
    return _finish(choice.fitter, choice.candidate, path, cv, choice)


def _finish(
    fitter: Fitter | AdditiveFitter,
    candidate: Candidate,
    path: Path,
    cv: CrossValidation | None,
    folds: Choice | None,
) -> Model:
    (estimator, degree, alpha), data, design = candidate, fitter.data, fitter.design
    spec, estimate = data.spec, make_estimate(fitter, estimator, alpha, path)
    if not np.isfinite(estimate.raw.sum()):
        raise overflow()
    scores, predictor = estimate.scores, estimate.predictor
    seen, unseen = (
        data.subsample.rows_in(side, design.encoder)
        for side in (data.splits.training, data.splits.holdout)
    )
    fitted = Fitted(fitter, estimate, alpha, cv, seen, predictor.linear(seen))
    trained = predictor.means(seen, fitted.linear), seen.target, seen.weights
    tested = predictor.means(unseen), unseen.target, unseen.weights
    terms = (
        _tables(fitter, estimate)
        if isinstance(fitter, AdditiveFitter)
        else _terms(fitter, estimate)
    )
    calibration, inference = (
        calibration_of(data, estimate, folds, trained, tested),
        estimate.inference,
    )
    charts_holdout = len(unseen) >= _CHARTED_HOLDOUT
    predicted, y, _ = tested if charts_holdout else trained
    position = (
        {name: at for at, name in enumerate(data.columns.names)} if estimate.importances else {}
    )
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
        missing_words=sorted(spec.conventions.missing_words),
        left_out=data.inspection.identifiers,
        low=scores.low,
        high=scores.high,
        baseline=estimate.baseline,
        intercept=float(estimate.raw[-1]),
        kkt_residual=estimate.kkt_residual,
        train=scores.train,
        test=scores.test,
        findings=checks.of_fit(fitted, terms["encoder"].n_terms - len(terms["references"])),
        selected=chart_data.selected(cv, fitted.standardized) if cv else None,
        inference=replace(inference, factor=None) if inference and calibration else inference,
        calibration=calibration,
        scatter=chart_data.scatter(y, y - predicted, charts_holdout),
        family=data.family.name,
        tweedie_power=data.family.power if type(data.family) is Tweedie else None,
        labels=data.splits.roles.labels,
        target_transform=spec.target_transform,
        log_factor=predictor.log_factor,
        weight_kind=spec.weight_kind,
        ranking=scores.ranking,
        importances=[
            (tuple(sorted(names, key=position.__getitem__)), size)
            for names, size in estimate.importances.items()
        ],
        comparison=chart_data.comparison(cv) if cv else [],
        weight_column=spec.weight_column,
        role_readings={
            name: reading
            for name in (spec.target, spec.weight_column)
            if name is not None
            and (reading := data.inspection.readings.of.get(name))
            and reading.kind not in ("category", "identifier")
        },
        profile=_profile(data, terms["readings"]),
        **terms,
    )
    if model.readings or not model.encoder.is_linear or len(model.encoder.gaps):
        check_names(model.term_names, "term")
    return model


def _profile(data: TrainingData, readings: dict[str, Reading]) -> Profile:
    """`readings` are the model's, whose levels are only those that training saw."""
    values, rows = data.subsample.values, data.subsample.index(data.splits.training)
    if any(readings[name] != data.columns.reading(name) for name in data.columns.categories):
        values, rows = values.take(rows), np.arange(len(rows))
        for at, name in enumerate(data.columns.categories):
            places = {level: place for place, level in enumerate(readings[name].levels)}
            codes = np.array(
                [places.get(each, UNSEEN) for each in data.columns.reading(name).levels]
            )
            known = values.codes[:, at] >= 0
            values.codes[known, at] = codes[values.codes[known, at]]
    return profile_of(Columns(data.columns.names, readings), values, rows)


def _terms(fitter: Fitter, estimate: Estimate) -> dict[str, Any]:
    """A linear model's own fields: without unseen terms, and with the means that fill gaps."""
    encoder, scaling = fitter.design.encoder, fitter.scaling
    kept, fill = seen_terms(encoder, scaling), encoder.fill.copy()
    fill[encoder.plain] = scaling.mean[: len(encoder.plain)]
    levels, gaps = (
        [kept[span] for span in encoder.level_spans],
        encoder.gaps[kept[encoder.gap_terms]],
    )
    return {
        "readings": _readings(fitter.design.columns, levels),
        "encoder": replace(
            encoder, fill=fill, gaps=gaps, level_counts=[int(each.sum()) for each in levels]
        ),
        "mean": scaling.mean[:-1][kept],
        "std": scaling.scale[:-1][kept],
        "slopes": estimate.slopes[kept],
        "coefficients": estimate.raw[:-1][kept],
        "references": np.searchsorted(
            np.flatnonzero(kept), [at for at in estimate.references if kept[at]]
        ),
        "relations": find_relations(fitter.full, estimate.dependent, kept),
    }


def _tables(fitter: AdditiveFitter, estimate: Estimate) -> dict[str, Any]:
    """An additive model's own fields.

    It has no terms, and its levels are those that training saw.
    """
    encoder, tables = fitter.design.encoder, estimate.additive
    assert tables is not None
    seen = {
        axis.column: axis.nodes >= 0 for axis in fitter.best.fit.basis.axes if axis.kind == "levels"
    }
    axes = [replace(axis, nodes=axis.nodes[axis.nodes >= 0]) for axis in tables.axes]
    return {
        "readings": _readings(fitter.design.columns, [seen[at] for at in sorted(seen)]),
        "encoder": replace(
            encoder, fill=np.zeros(len(encoder.fill)), plain=encoder.plain[:0], level_counts=[]
        ),
        **dict.fromkeys(["mean", "std", "slopes", "coefficients"], np.zeros(0)),
        "references": np.zeros(0, np.int64),
        "additive": replace(tables, axes=axes),
    }


def _readings(columns: Columns, seen_levels: list[Mask]) -> dict[str, Reading]:
    readings = dict(columns.readings)
    for name, seen in zip(columns.categories, seen_levels, strict=False):
        readings[name] = Reading("category", levels=tuple(compress(readings[name].levels, seen)))
    return readings
