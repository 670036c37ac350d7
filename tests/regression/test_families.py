"""Binomial, Poisson, gamma and Tweedie fits, against plain oracles."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.glm_oracles import (
    FAMILIES,
    deviance,
    draw,
    glm_fit,
    glm_kkt,
    glm_problem,
    mean_of,
    statsmodels_family,
)
from tests.oracles import ARROW, columns_of, encode, messy, plain_fit, slopes
from tests.regression.matrices import arrow
from tests.server import codes


@pytest.mark.parametrize("family", FAMILIES)
def test_unpenalized_fits_match_statsmodels(api, family):
    X, y = glm_problem(family, 400, 5, 0.6)
    X = X * [1, 1e3, 1e-3, 1, 1] + [0, 5e4, 0, 2000, 0]
    random = np.random.default_rng(5)
    w, offset = random.integers(1, 4, 400) * 1.0, random.normal(0, 0.3, 400)
    model = api.fit(
        arrow(X, y, w=w, o=offset),
        media_type=ARROW,
        target="y",
        family=family,
        weight_column="w",
        offset_column="o",
        weight_kind="frequency",
        covariance="classical",
    )
    theirs = sm.GLM(
        y, sm.add_constant(X), statsmodels_family(family), offset=offset, freq_weights=w
    )
    theirs = theirs.fit(tol=1e-13, tol_criterion="params", rtol=1e-12, maxiter=300)
    assert_allclose([model["intercept"], *slopes(model)], theirs.params, 1e-8)
    assert_allclose(
        [term["std_error"] for term in model["inference"]["terms"].values()], theirs.bse, 1e-8
    )
    assert_allclose(model["metrics"]["train"]["deviance"] * w.sum(), theirs.deviance, 1e-10)
    found = api.predict(model, arrow(X, y, o=offset), media_type=ARROW, explain=True)
    assert_allclose(found["predictions"], theirs.fittedvalues, 1e-8)
    explained = found["baseline"] + np.sum(list(found["contributions"].values()), axis=0)
    assert_allclose(mean_of(family, explained), found["predictions"], 1e-10)


@pytest.mark.parametrize("family", ["binomial", "gamma"])
def test_dependent_columns_share_their_effect_and_leave_the_others_errors(api, family):
    X, y = glm_problem(family, 300, 3)
    model = api.fit(X=np.column_stack([X, 2 * X[:, 0]]), y=y, family=family, covariance="classical")
    theirs = sm.GLM(y, sm.add_constant(X), statsmodels_family(family)).fit(tol=1e-15)
    assert_allclose(
        slopes(model), [theirs.params[1] / 2, *theirs.params[2:], theirs.params[1] / 4], 1e-7
    )
    errors = [term["std_error"] for term in model["inference"]["terms"].values()]
    assert errors[1] is errors[4] is None
    assert_allclose(errors[2:4], theirs.bse[2:], 1e-7)
    assert "collinear_columns" in codes(model)


SHAPES = {
    "tall": (3000, 12, 0.3, {}),
    "screened": (600, 150, 0.5, {}),
    "wide": (60, 400, 0.3, {}),
    "correlated": (300, 30, 0.99, {}),
    "rare": (30_000, 6, 0.3, {"intercept": -7.2}),
}


@pytest.mark.parametrize(("method", "l1_ratio"), [("lasso", 1), ("elastic_net", 0.5), ("ridge", 0)])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", FAMILIES)
def test_stored_penalized_models_are_optimal(api, family, shape, method, l1_ratio):
    n, d, correlation, options = SHAPES[shape]
    X, y = glm_problem(family, n, d, correlation, seed=d, **options)
    w = np.random.default_rng(1).lognormal(size=n)
    model = api.fit(
        arrow(X, y, w=w),
        media_type=ARROW,
        target="y",
        family=family,
        method=method,
        weight_column="w",
        folds=3,
        n_alphas=12,
    )
    assert (
        glm_kkt(family, X, y, slopes(model), model["intercept"], model["alpha"], l1_ratio, w) < 1e-9
    )


@pytest.mark.parametrize("form", [{}, {"standardize": False}, {"intercept": False}])
@pytest.mark.parametrize(("n", "d"), [(300, 6), (50, 300)])
@pytest.mark.parametrize(("method", "l1_ratio"), [("lasso", 1), ("ridge", 0)])
def test_signs_factors_and_other_forms_are_optimal(api, method, l1_ratio, n, d, form):
    X, y = glm_problem("poisson", n, d, 0.5, seed=3)
    X *= np.linspace(0.5, 3, d)
    factors, signs = np.ones(d), np.zeros(d)
    factors[:2], signs[2:4] = (0, 3), (1, -1) if d < 100 else 0
    model = api.fit(
        X=X,
        y=y,
        family="poisson",
        method=method,
        alpha=0.02,
        penalty_factors={"x1": 0, "x2": 3},
        signs={"x3": "+", "x4": "-"} if d < 100 else {},
        standardize=form.get("standardize", True),
        fit_intercept=form.get("intercept", True),
    )
    b = slopes(model)
    assert (b * signs >= 0).all()
    assert (
        glm_kkt(
            "poisson", X, y, b, model["intercept"], 0.02, l1_ratio, None, 0, factors, signs, **form
        )
        < 1e-9
    )


def test_signs_hold_with_no_penalty(api):
    X, y = glm_problem("binomial", 300, 3, size=2)
    free = slopes(api.fit(X=X, y=y, family="binomial"))
    model = api.fit(X=X, y=y, family="binomial", signs={"x1": "-" if free[0] > 0 else "+"})
    assert_allclose(
        slopes(model), [0, *glm_fit("binomial", X[:, 1:], y, np.ones(300), 0, 0)[0]], 1e-9
    )


@pytest.mark.parametrize("forward", [False, True])
@pytest.mark.parametrize(("method", "l1_ratio"), [("lasso", 1), ("elastic_net", 0.5), ("ridge", 0)])
@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_deviances_equal_plain_refits(api, family, method, l1_ratio, forward):
    frame, random = messy(240, seed=2), np.random.default_rng(3)
    w, offset, alphas = random.uniform(0.5, 2, 240), random.normal(0, 0.3, 240), [0.2, 0.03, 0.004]
    y = draw(family, (frame.pop("y").to_numpy() - 3) / 3 + offset, random)
    folds = np.arange(240) // 60
    split = {"time_column": "fold", "folds": 3} if forward else {"fold_column": "fold"}
    (curve,) = api.cv(
        data=columns_of(frame.assign(y=y, weight=w, o=offset, fold=folds)),
        target="y",
        family=family,
        method=method,
        alphas=alphas,
        weight_column="weight",
        offset_column="o",
        **split,
    )["curves"]
    totals = np.zeros((2, 3))
    for fold in range(forward, 4):
        test, train = folds == fold, folds < fold if forward else folds != fold
        seen, unseen = encode(frame[train], frame[test], w[train])
        for at, alpha in enumerate(alphas):
            b, level = glm_fit(family, seen, y[train], w[train], alpha, l1_ratio, offset[train])
            eta = level + unseen @ b + offset[test]
            totals[:, at] += [
                w[test] @ deviance(family, y[test], eta),
                w[test] @ (y[test] - mean_of(family, eta)) ** 2,
            ]
    assert_allclose(
        [curve["mean_deviance"], curve["mean_mse"]], totals / w[folds >= forward].sum(), 1e-7
    )


def test_leave_one_out_equals_plain_refits(api):
    X, y = glm_problem("binomial", 40, 2)
    (curve,) = api.cv(X=X, y=y, family="binomial", method="ridge", alphas=[0.1, 0], folds="loo")[
        "curves"
    ]
    for alpha, found in zip([0.1, 0], curve["mean_deviance"], strict=True):
        fits = [
            glm_fit("binomial", np.delete(X, i, 0), np.delete(y, i), np.ones(39), alpha, 0)
            for i in range(40)
        ]
        eta = np.array([level + X[i] @ b for i, (b, level) in enumerate(fits)])
        assert_allclose(found, deviance("binomial", y, eta).mean(), 1e-7)


def test_the_grid_starts_where_the_first_term_enters(api):
    X, y = glm_problem("binomial", 300, 5)
    (curve,) = api.cv(X=X, y=y, family="binomial", method="lasso")["curves"]
    assert_allclose(
        curve["alphas"][0], np.abs((X / X.std(axis=0)).T @ (y - y.mean())).max() / 300, 1e-9
    )
    assert curve["nonzero"][0] == 0 < curve["nonzero"][1]


@pytest.mark.parametrize(
    ("options", "column", "cell", "code"),
    [
        ({"family": "poisson"}, "y", -1, "negative_target"),
        ({"family": "tweedie"}, "y", -0.5, "negative_target"),
        ({"family": "gamma"}, "y", 0, "not_positive"),
        ({"target_transform": "log"}, "y", 0, "not_positive"),
        ({"family": "binomial"}, "y", 3, "third_label"),
        ({"family": "poisson", "exposure_column": "e"}, "e", 0, "not_positive"),
        ({"family": "poisson", "exposure_column": "e"}, "e", None, "missing_value"),
        ({"offset_column": "e"}, "e", "many", "not_a_number"),
    ],
)
def test_a_cell_outside_the_family_is_named(api, options, column, cell, code):
    data = {"x": np.sin(np.arange(30)).tolist(), "y": [1, 2] * 15, "e": [1.5, 2, 3] * 10}
    data[column][17] = cell
    problem = api.refused("/fit", data=data, target="y", **options)
    assert (problem["code"], problem["row"], problem["column"]) == (code, 17, column)


@pytest.mark.parametrize(("family", "value"), [("binomial", 1), ("poisson", 0)])
def test_one_outcome_throughout_is_refused(api, family, value):
    assert (
        api.refused("/fit", X=[[1], [2], [4]], y=[value] * 3, family=family)["code"]
        == "constant_target"
    )


def test_exposure_scales_the_prediction_and_is_needed_for_it(api):
    X, y = glm_problem("poisson", 100, 1)
    data = {"x": X[:, 0].tolist(), "years": np.linspace(1, 2, 100).tolist(), "y": y.tolist()}
    model = api.fit(data=data, target="y", family="poisson", exposure_column="years")
    assert (list(model["coefficients"]), model["feature_names"]) == (["x"], ["x", "years"])
    found = api.predict(model, data={"x": [0.5, 0.5], "years": [1, 50]})
    assert_allclose(found["predictions"][1], 50 * found["predictions"][0], 1e-12)
    for data, code in (({"x": [0]}, "missing_column"), ({"x": [0], "years": [-1]}, "not_positive")):
        assert api.refused("/predict", model_id=model["model_id"], data=data)["code"] == code


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_level_with_one_outcome_is_reported_and_spoils_nothing_else(api, family):
    X, y = glm_problem(family, 300, 2)
    city = np.where(np.arange(300) < 6, "z", np.where(np.arange(300) % 2, "a", "b"))
    y[:6] = 0
    data = {"u": X[:, 0].tolist(), "v": X[:, 1].tolist(), "city": city.tolist(), "y": y.tolist()}
    model = api.fit(data=data, target="y", family=family, covariance="classical")
    (finding,) = model["findings"]
    assert (finding["code"], finding["columns"]) == ("separation", ["city"])
    theirs = sm.GLM(
        y[6:], sm.add_constant(np.column_stack([X, city == "b"])[6:]), statsmodels_family(family)
    ).fit(tol=1e-14)
    terms = model["inference"]["terms"]
    assert_allclose(
        [model["coefficients"][name] for name in ("u", "v", "city=b")], theirs.params[1:], 1e-7
    )
    assert_allclose(
        [terms[name]["std_error"] for name in ("u", "v", "city=b")], theirs.bse[1:], 1e-6
    )
    assert terms["city=z"]["std_error"] is None
    assert "separation" not in codes(api.fit(data=data, target="y", family=family, method="ridge"))


@pytest.mark.parametrize(
    ("drawn", "options", "advice"),
    [
        ("binomial", {}, "`binomial`"),
        ("poisson", {}, "`poisson`"),
        ("gamma", {}, "`gamma`"),
        ("tweedie", {}, "`tweedie`"),
        ("gamma", {"family": "poisson"}, "`gamma`"),
    ],
)
def test_a_target_that_suits_another_family_is_told_so(api, drawn, options, advice):
    X, y = glm_problem(drawn, 600, 3)
    (finding,) = (
        each for each in api.fit(X=X, y=y, **options)["findings"] if each["code"] == "wrong_family"
    )
    assert advice in finding["message"]
    assert codes(api.fit(X=X, y=y, family=drawn)) == []


def test_a_gaussian_offset_is_taken_off_and_added_back(api):
    X, y = glm_problem("gaussian", 100, 3)
    model = api.fit(X=X, y=y, offset_column="x3", method="ridge", alpha=0.1)
    b, level = plain_fit(X[:, :2], y - X[:, 2], np.ones(100), 0.1, 0)
    predicted = level + X @ np.append(b, 1)
    assert_allclose(api.predict(model, X=X)["predictions"], predicted, 1e-10)
    assert_allclose(
        model["metrics"]["train"]["r2"], 1 - np.mean((y - predicted) ** 2) / y.var(), 1e-10
    )


@pytest.mark.parametrize("options", [{}, {"method": "lasso"}, {"method": "ridge", "alpha": 0.01}])
@pytest.mark.parametrize(
    ("family", "intercept"), [("poisson", 3), ("poisson", -2), ("gamma", 0), ("tweedie", 0)]
)
def test_intervals_of_counts_and_amounts_cover_and_stay_above_zero(api, family, intercept, options):
    X, y = glm_problem(family, 7000, 3, intercept=intercept)
    model = api.fit(
        arrow(X[:3000], y[:3000]), media_type=ARROW, target="y", family=family, **options
    )
    found = api.predict(model, X=X[3000:], interval=0.9)
    covered = (found["lower"] <= y[3000:]) & (y[3000:] <= found["upper"])
    assert min(found["lower"]) >= 0
    # Zeros cannot be split, so where they are common the interval holds more.
    assert 0.88 < covered.mean() < (0.92 if y.all() else 0.97)
    assert pd.Series(covered).groupby(pd.qcut(found["predictions"], 5)).mean().min() > 0.85


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_diagnostics_the_report_and_an_export_follow_the_family(api, family):
    X, y = glm_problem(family, 300, 3)
    options = {"X": X, "y": y, "family": family, "method": "ridge"}
    curve = api.ask(
        "/learning-curve", **options, alpha=0.01, sizes=[20, 200], fold_ids=np.arange(300) % 3
    )
    (whole,) = api.cv(**options, alphas=[0.01], fold_ids=np.arange(300) % 3)["curves"]
    assert_allclose(curve["test_deviance"][1], whole["mean_deviance"][0], 1e-7)
    parts = api.ask("/bias-variance", **options, alpha=0.01, resamples=30)
    assert_allclose(parts["mse"], whole["mean_mse"][0], 0.1)
    model = api.fit(**options)
    page = api.get(f"/models/{model['model_id']}/report").text
    assert ("Odds ratio" in page, "ROC curve" in page, "Rate ratio" in page) == (
        family == "binomial",
    ) * 2 + (family == "poisson",)
    copy = api.post(
        "/models/import",
        content=api.get(f"/models/{model['model_id']}/export").content,
        headers={"content-type": "application/json"},
    )
    assert api.predict(copy.json(), X=X)["predictions"] == api.predict(model, X=X)["predictions"]


@pytest.mark.parametrize("seed", range(3))
def test_an_interval_at_a_far_larger_exposure_holds_the_true_mean(api, seed):
    random = np.random.default_rng(seed)
    x, years = random.normal(size=300), random.uniform(0.1, 3, 300)
    y = random.poisson(years * np.exp(1 + 0.5 * x))
    model = api.fit(X=np.column_stack([x, years]), y=y, family="poisson", exposure_column="x2")
    found = api.predict(model, X=[[0, 1000]], interval=0.9)
    assert found["lower"][0] < 1000 * np.e - 100 < 1000 * np.e + 100 < found["upper"][0]


def test_tiny_counts_are_no_subtotals(api):
    X, y = glm_problem("poisson", 200, 2)
    assert_allclose(
        *(slopes(api.fit(X=X, y=y * unit, family="poisson")) for unit in (1, 1e-12)), 1e-9
    )
