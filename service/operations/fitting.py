"""Fit and cross-validate."""

import numpy as np

from service.compiled import Ints
from service.errors import TooLargeError
from service.limits import MAX_PATH_CELLS
from service.operations import describe
from service.operations.outcome import Outcome, stored
from service.operations.recipes import folding_of, search_of
from service.regression import findings, fitting
from service.regression.raw_units import RawUnits
from service.regression.recipe import Recipe
from service.regression.sample import Sample
from service.regression.selection import Choice, Validation, cross_validate
from service.schemas import results
from service.schemas.options import CvOptions, FitOptions
from service.table import Source
from service.work import stage


def fit(source: Source, recipe: Recipe, options: FitOptions) -> Outcome:
    search = search_of(options, None, n_alphas=options.n_alphas, selection=options.selection)
    is_settled = options.method == "ols" or options.alpha is not None
    with stage(0, 0.1):
        sample = Sample.of(source, recipe, None if is_settled else folding_of(options))
    if is_settled:
        with stage(0.1, 0.99):
            return stored(
                fitting.fit(sample, search.families[0], options.alpha or 0.0, search.degrees[0]),
                options.name,
            )
    with stage(0.1, 0.75):
        validation = cross_validate(sample, search)
    with stage(0.75, 0.99):
        return stored(fitting.refit(validation), options.name)


def cv(source: Source, recipe: Recipe, options: CvOptions) -> Outcome:
    search = search_of(
        options,
        options.alphas,
        options.degrees,
        options.l1_ratios,
        options.n_alphas,
        options.selection,
    )
    with stage(0, 0.1):
        sample = Sample.of(source, recipe, folding_of(options))
    with stage(0.1, 0.75):
        validation = cross_validate(sample, search)
    if options.include_path:
        _check_path_size(validation)
    with stage(0.75, 0.99):
        model = fitting.refit(validation) if options.refit else None
    found = (
        model.findings
        if model
        else [*findings.about_choice(validation.chosen), *findings.about_table(sample)]
    )
    result = results.CvResult(
        curves=[_curve(choice, options) for choice in validation.lowest],
        best=_choice(validation.best),
        one_se=_choice(validation.one_se),
        folds=_folds(validation.chosen),
        findings=list(map(describe.finding, found)),
        model=None,
    )
    return Outcome(
        200, lambda described: result.model_copy(update={"model": described}), model, options.name
    )


def _curve(choice: Choice, options: CvOptions) -> results.Curve:
    curve = choice.curve
    steps = np.arange(len(curve.alphas))
    if options.alphas is not None and curve.family.method != "ols":
        steps = np.searchsorted(-curve.alphas, -np.array(options.alphas))
    return results.Curve(
        method=curve.family.method,
        l1_ratio=curve.family.l1_ratio,
        degree=curve.degree,
        alphas=curve.alphas[steps].tolist(),
        mean_mse=curve.mean_mse[steps].tolist(),
        se_mse=curve.se_mse[steps].tolist(),
        train_mse=curve.train_mse[steps].tolist(),
        nonzero=np.count_nonzero(curve.path.coefficients, axis=1)[steps].tolist(),
        path=_path(choice, steps) if options.include_path else None,
    )


def _path(choice: Choice, steps: Ints) -> dict[str, list[float | None]]:
    whole, columns = choice.study.whole, choice.study.sample.columns
    encoder, seen = whole.design.lens.encoder, whole.seen_terms
    raw = RawUnits(encoder).of_path(choice.curve.path[steps], whole.problem.scaling)
    names = encoder.term_names(columns)
    return {
        names[term]: raw[term].tolist()
        for term in encoder.display_order(columns).tolist()
        if seen[term]
    }


def _check_path_size(validation: Validation) -> None:
    size = sum(
        len(each.curve.alphas) * each.study.whole.problem.n_terms for each in validation.lowest
    )
    if size > MAX_PATH_CELLS:
        raise TooLargeError(
            "path_too_large",
            f"The paths would hold {size:,} numbers; the limit is {MAX_PATH_CELLS:,}. Ask for one "
            "method or fewer alphas.",
        )


def _choice(choice: Choice) -> results.Choice:
    curve = choice.curve
    return results.Choice(
        method=curve.family.method,
        l1_ratio=curve.family.l1_ratio,
        degree=curve.degree,
        alpha=choice.alpha,
        mean_mse=choice.mean_mse,
        se_mse=choice.se_mse,
    )


def _folds(choice: Choice) -> list[results.Fold]:
    sample, cells = choice.study.sample, choice.study.test_cells
    rows = sample.cell_rows[:-1]
    trained = np.cumsum(rows) - rows if sample.partition.forward else rows.sum() - rows
    errors = choice.curve.fold_errors[:, choice.step] / choice.curve.fold_weights
    return [
        results.Fold(n_train=n_train, n_test=n_test, mse=mse)
        for n_train, n_test, mse in zip(
            trained[cells].tolist(), rows[cells].tolist(), errors.tolist(), strict=True
        )
    ]
