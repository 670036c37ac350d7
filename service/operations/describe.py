"""A model as its reply."""

from datetime import UTC, datetime
from math import sqrt

import numpy as np
from msgspec.structs import asdict
from scipy.special import stdtr, stdtrit

from ridgeline.schemas import models as replies
from service.arrays import Floats, Ints
from service.columns.levels import MISSING
from service.model.effects import Effect, effects_of, node_values
from service.model.model import Finding, Metrics, Model
from service.solver.families import FamilyName
from service.storage.models import Label
from service.storage.summary import Summary

_PLAIN_NUMBER = replies.ColumnReading(type="number")


def describe(model: Model, label: Label) -> replies.Model:
    order = model.encoder.display_order(model.columns)
    names = [model.term_names[term] for term in order.tolist()]

    offsets = {
        each.is_exposure: model.columns.numbers[each.column] for each in model.encoder.offsets
    }

    def by_term(values: Floats) -> dict[str, float]:
        # Adding zero turns −0 into 0.
        return dict(zip(names, (values[order] + 0.0).tolist(), strict=True))

    return replies.Model(
        model_id=label.model_id,
        name=label.name,
        version=label.version,
        created_at=moment(label.created_at),
        method=model.method,
        family=model.family,
        tweedie_power=model.tweedie_power,
        positive=model.labels.positive if model.labels else None,
        target_transform=model.target_transform,
        mean_factor=float(np.exp(min(model.log_factor, 700))) if model.target_transform else None,
        offset_column=offsets.get(False),
        exposure_column=offsets.get(True),
        weight_kind=model.weight_kind,
        alpha=model.alpha,
        l1_ratio=model.l1_ratio,
        alpha_scale=model.alpha_scale,
        standardize=model.standardize,
        fit_intercept=model.fit_intercept,
        degree=model.degree,
        target=model.target,
        feature_names=model.feature_names,
        columns=_columns(model),
        intercept=model.intercept,
        coefficients=node_values(model, model.additive)
        if model.additive
        else by_term(model.coefficients),
        effects=list(map(_effect, effects_of(model))),
        comparison=[replies.Compared(**asdict(each)) for each in model.comparison],
        standardized=replies.Standardized(
            intercept=model.baseline if model.fit_intercept else 0.0,
            coefficients=by_term(model.slopes * model.std),
        ),
        normalization=replies.Normalization(mean=by_term(model.centre), std=by_term(model.std)),
        metrics=_metrics(model.family, model.train, model.test),
        convergence=replies.Convergence(
            converged=True, kkt_residual=None if model.additive else model.kkt_residual
        ),
        findings=list(map(finding, model.findings)),
        cv=_cv(model),
        inference=_inference(model, names, order),
        provenance=replies.Provenance(**asdict(model.provenance)) if model.provenance else None,
    )


def list_entry(label: Label, summary: Summary, aliases: list[str]) -> replies.ModelEntry:
    return replies.ModelEntry(
        model_id=label.model_id,
        name=label.name,
        version=label.version,
        created_at=moment(label.created_at),
        aliases=aliases,
        method=summary.method,
        family=summary.family,
        alpha=summary.alpha,
        target=summary.target,
        n_terms=summary.n_terms,
        metrics=_metrics(summary.family, summary.train, summary.test),
        finding_codes=summary.finding_codes,
        cv_mse=summary.cv_mse,
        cv_deviance=summary.cv_deviance,
        file_name=summary.file_name,
    )


def _metrics(family: FamilyName, train: Metrics, test: Metrics | None) -> replies.Metrics:
    return replies.Metrics(train=scores(family, train), test=scores(family, test) if test else None)


def scores(family: FamilyName, found: Metrics) -> replies.Scores:
    return replies.Scores(
        n=found.n,
        mse=found.mse,
        rmse=sqrt(found.mse),
        mae=found.mae,
        r2=found.r2,
        deviance=found.mean_deviance,
        log_loss=found.mean_deviance / 2 if family == "binomial" else None,
        auc=found.auc,
    )


def finding(found: Finding) -> replies.Finding:
    return replies.Finding(
        code=found.code, message=found.message, columns=found.columns, rows=found.rows or None
    )


def _effect(found: Effect) -> replies.Effect:
    cycles = {
        name: replies.Cycle(x=x, effect=effect.tolist())
        for name, (x, effect) in found.cycles.items()
    }
    return replies.Effect(
        columns=found.columns,
        importance=found.importance,
        x=found.x,
        y=found.y,
        effect=found.effect.tolist(),
        missing=found.missing,
        cycles=cycles,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def next_offset(offset: int, limit: int, total: int) -> int | None:
    return offset + limit if offset + limit < total else None


def _columns(model: Model) -> dict[str, replies.ColumnReading]:
    columns = dict.fromkeys(model.feature_names, _PLAIN_NUMBER)
    ranges = dict(zip(model.columns.categories, model.encoder.level_spans, strict=False))
    for name, reading in model.readings.items():
        folds = ranges.get(name, slice(0, 0))
        references = [
            model.term_names[term] for term in model.references if folds.start <= term < folds.stop
        ]
        columns[name] = replies.ColumnReading(
            type=reading.kind,
            unit=reading.unit,
            levels=[None if level == MISSING else level for level in reading.levels] or None,
            reference=next(iter(references), None),
        )
    return columns | {name: replies.ColumnReading(type="identifier") for name in model.left_out}


def _cv(model: Model) -> replies.CvSummary | None:
    if (selected := model.selected) is None:
        return None
    deviance, se_deviance, _ = selected.deviance_curves
    return replies.CvSummary(
        selection=selected.selection,
        n_folds=selected.n_folds,
        alpha=model.alpha,
        mse=selected.mean_mse[selected.step],
        alphas=selected.alphas.tolist(),
        mean_mse=selected.mean_mse.tolist(),
        se_mse=selected.se_mse.tolist(),
        deviance=deviance[selected.step],
        mean_deviance=deviance.tolist(),
        se_deviance=se_deviance.tolist(),
    )


def _inference(model: Model, names: list[str], order: Ints) -> replies.Inference | None:
    if (inference := model.inference) is None:
        return None
    estimates, errors = model.coefficients[order], inference.std_errors[order]
    if model.fit_intercept:
        error = -1.0 if inference.intercept_std_error is None else inference.intercept_std_error
        estimates, errors = np.append(model.intercept, estimates), np.append(error, errors)
        # A column may have that name too, and keeps it.
        names = ["(intercept)" if "intercept" in names else "intercept", *names]
    reported = inference.test_freedom or inference.degrees_of_freedom
    is_normal = inference.covariance == "classical" and not model.loss.has_dispersion
    freedom = np.inf if is_normal else reported
    # What is undefined becomes NaN here, and null in the reply.
    with np.errstate(all="ignore"):
        errors = np.where(errors < 0, np.nan, errors)
        t, reach = estimates / errors, stdtrit(freedom, 0.975) * errors
        rows = np.column_stack(
            [errors, t, 2 * stdtr(freedom, -np.abs(t)), estimates - reach, estimates + reach]
        )
    terms = {
        name: replies.TermInference(std_error=error, t=t, p_value=p_value, lower=lower, upper=upper)
        for name, (error, t, p_value, lower, upper) in zip(names, rows.tolist(), strict=True)
    }
    return replies.Inference(
        covariance=inference.covariance,
        lags=inference.lags,
        residual_std=inference.residual_std,
        degrees_of_freedom=reported,
        terms=terms,
    )
