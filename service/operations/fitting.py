"""Fit and cross-validate."""

import numpy as np

from ridgeline.schemas import results
from ridgeline.schemas.options import CvOptions, FitOptions
from service.arrays import Ints
from service.errors import InvalidError, TooLargeError
from service.features.raw_units import RawUnits
from service.limits import MAX_PATH_CELLS
from service.operations import describe
from service.operations.outcome import Outcome, stored
from service.operations.specs import fold_spec_of, search_of
from service.regression import fitting
from service.regression.data.training_data import TrainingData
from service.regression.estimation.fitter import Fitter
from service.regression.estimation.predictors import seen_terms
from service.regression.findings import checks
from service.regression.selection.auto import compare
from service.regression.selection.choice import Choice, CrossValidation
from service.regression.spec import FitSpec, FoldSpec
from service.runtime.work import claim_memory, stage
from service.table import Source


def fit(source: Source, spec: FitSpec, options: FitOptions) -> Outcome:
    search = search_of(options, None, n_alphas=options.n_alphas, selection=options.selection)
    is_settled = options.method == "ols" or options.alpha is not None
    with stage(0, 0.1):
        data = (
            _settled(source, spec)
            if is_settled
            else TrainingData.of(source, spec, fold_spec_of(options))
        )
    if is_settled:
        with stage(0.1, 0.99):
            return stored(
                fitting.fit(data, search.estimators[0], options.alpha or 0.0, search.degrees[0]),
                options.name,
            )
    with stage(0.1, 0.75):
        cv = compare(data, search)
    with stage(0.75, 0.99):
        return stored(fitting.refit(cv), options.name)


def _settled(source: Source, spec: FitSpec) -> TrainingData:
    """With nothing to choose, folds are made only for the forward errors that intervals need."""
    if spec.time_column is not None:
        try:
            return TrainingData.of(source, spec, FoldSpec())
        except InvalidError as error:
            if error.code != "too_few_rows":
                raise
    return TrainingData.of(source, spec, None)


def cross_validate(source: Source, spec: FitSpec, options: CvOptions) -> Outcome:
    search = search_of(
        options,
        options.alphas,
        options.degrees,
        options.l1_ratios,
        options.n_alphas,
        options.selection,
    )
    with stage(0, 0.1):
        data = TrainingData.of(source, spec, fold_spec_of(options))
    with stage(0.1, 0.75):
        cv = compare(data, search)
    claim_memory(1_000 * len(data.test_folds))
    if options.include_path:
        _check_path_size(cv)
    with stage(0.75, 0.99):
        model = fitting.refit(cv) if options.refit else None
    found = model.findings if model else checks.of_search(cv)
    result = results.CvResult(
        curves=[_curve(choice, options) for choice in cv.lowest],
        best=_choice(cv.best),
        one_se=_choice(cv.one_se),
        folds=_folds(cv.chosen),
        findings=list(map(describe.finding, found)),
        model=None,
    )
    return Outcome(
        lambda described: result.model_copy(update={"model": described}), model, options.name
    )


def _curve(choice: Choice, options: CvOptions) -> results.Curve:
    curve = choice.curve
    steps = np.arange(len(curve.alphas))
    if options.alphas is not None and curve.estimator.has_penalty:
        steps = np.searchsorted(-curve.alphas, -np.array(options.alphas))
    return results.Curve(
        method=curve.estimator.method,
        l1_ratio=curve.estimator.l1_ratio,
        degree=choice.degree,
        family=choice.fitter.data.family.name,
        target_transform=choice.fitter.data.spec.target_transform,
        alphas=curve.alphas[steps].tolist(),
        mean_mse=curve.squared_error.mean[steps].tolist(),
        se_mse=curve.squared_error.se[steps].tolist(),
        train_mse=curve.squared_error.train[steps].tolist(),
        mean_deviance=curve.deviance.mean[steps].tolist(),
        se_deviance=curve.deviance.se[steps].tolist(),
        train_deviance=curve.deviance.train[steps].tolist(),
        nonzero=np.count_nonzero(curve.path.coefficients, axis=1)[steps].tolist(),
        path=_path(choice, steps) if options.include_path else None,
    )


def _path(choice: Choice, steps: Ints) -> dict[str, list[float | None]]:
    if not isinstance(choice.fitter, Fitter):
        return {}
    scaling, design = choice.fitter.scaling, choice.fitter.design
    encoder, columns, names = design.encoder, design.columns, design.term_names()
    raw, seen = (
        RawUnits(encoder).of_path(choice.curve.path[steps], scaling),
        seen_terms(encoder, scaling),
    )
    return {
        names[term]: raw[term].tolist()
        for term in encoder.display_order(columns).tolist()
        if seen[term]
    }


def _check_path_size(cv: CrossValidation) -> None:
    size = sum(len(each.curve.alphas) * each.fitter.design.encoder.n_terms for each in cv.lowest)
    if size > MAX_PATH_CELLS:
        raise TooLargeError(
            "path_too_large",
            f"The paths would hold {size:,} numbers; the limit is {MAX_PATH_CELLS:,}. Ask for one "
            "method or fewer alphas.",
        )
    claim_memory(100 * size)


def _choice(choice: Choice) -> results.Choice:
    curve = choice.curve
    return results.Choice(
        method=curve.estimator.method,
        l1_ratio=curve.estimator.l1_ratio,
        degree=choice.degree,
        family=choice.fitter.data.family.name,
        target_transform=choice.fitter.data.spec.target_transform,
        alpha=choice.alpha,
        mean_mse=curve.squared_error.mean[choice.step],
        se_mse=curve.squared_error.se[choice.step],
        mean_deviance=choice.mean_loss,
        se_deviance=choice.se_loss,
    )


def _folds(choice: Choice) -> list[results.Fold]:
    data = choice.fitter.data
    rows = data.fold_rows[:-1]
    trained = np.cumsum(rows) - rows if data.splits.forward else rows.sum() - rows
    errors, deviances = (
        each.by_fold[:, choice.step] / each.fold_weights
        for each in (choice.curve.squared_error, choice.curve.deviance)
    )
    return [
        results.Fold(
            n_train=n_train,
            n_test=n_test,
            mse=mse,
            deviance=None if data.family.name == "gaussian" else deviance,
        )
        for n_train, n_test, mse, deviance in zip(
            trained[data.test_folds].tolist(),
            rows[data.test_folds].tolist(),
            errors.tolist(),
            deviances.tolist(),
            strict=True,
        )
    ]
