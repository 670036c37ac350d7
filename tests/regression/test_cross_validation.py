"""Fast cross-validation equals a plain refit of each fold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.oracles import columns_of, messy, plain_cv, problem
from tests.server import codes

ALPHAS = [0.05, 1.0, 0.3]


def assert_plain(result, frame, y, folds, **options):
    for curve in result["curves"]:
        expected = plain_cv(frame, y, folds, curve["alphas"], curve["l1_ratio"], **options)
        assert_allclose(curve["mean_mse"], expected, rtol=1e-8, err_msg=curve["method"])


@pytest.mark.parametrize(
    "shape", [(60, 5), (6000, 8), (30, 50), pytest.param((30, 300), marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("outlier", [0, 1e9])
@pytest.mark.parametrize(("standardize", "intercept"), [(True, True), (False, True), (True, False)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_numbers(api, shape, outlier, standardize, intercept):
    X, y = problem(*shape, 0.5)
    X[3, 1] += outlier
    folds, w = np.arange(len(y)) % 4, np.random.default_rng(0).uniform(0.5, 2, len(y))
    result = api.cv(
        X=X,
        y=y,
        weights=w,
        fold_ids=folds,
        alphas=ALPHAS,
        standardize=standardize,
        fit_intercept=intercept,
    )
    assert [curve["method"] for curve in result["curves"]] == [
        "ols",
        "ridge",
        "elastic_net",
        "lasso",
    ]
    assert result["curves"][1]["alphas"] == ALPHAS
    # The oracle's least norm is not the standardized one unless it standardizes.
    result["curves"] = result["curves"][not standardize :]
    assert_plain(result, X, y, folds, w=w, standardize=standardize, intercept=intercept)


@pytest.mark.parametrize("outlier", [0, 1e9])
@pytest.mark.slow
def test_a_nearly_square_table(api, outlier):
    X, y = problem(800, 620, 0.3)
    X[3, 1] += outlier
    folds, w = np.arange(800) % 3, np.random.default_rng(0).uniform(0.5, 2, 800)
    for method in ("lasso", "ridge"):
        result = api.cv(X=X + 50, y=y, weights=w, fold_ids=folds, method=method, alphas=[0.3, 0.05])
        assert_plain(result, X, y, folds, w=w)


def test_an_outlier_does_not_spoil_the_other_folds_errors(api):
    X, y = problem(6000, 4)
    X[0, 0], y[0] = 1e13, 1e13
    folds = np.arange(6000) % 3
    result = api.cv(X=X, y=y, fold_ids=folds, method="ridge", alphas=[0.1])
    assert_plain(result, X, y, folds)


def test_a_near_perfect_fit_has_its_true_error(api):
    X, y = problem(8000, 5, noise=1e-7)
    folds = np.arange(8000) % 5
    result = api.cv(X=X, y=y, fold_ids=folds, method="ols")
    assert result["best"]["mean_mse"] == pytest.approx(plain_cv(X, y, folds, [0], 0)[0], rel=1e-6)


@pytest.mark.parametrize("n", [90, 6000])
@pytest.mark.parametrize("outlier", [False, True])
def test_gaps_and_rare_levels(api, n, outlier):
    frame = messy(n, seed=2)
    frame.loc[5, "city"], frame.loc[7, "w"] = "only", np.nan
    frame.loc[2, "u"] = 1e10 if outlier else 1.0
    y, folds, w = (
        frame.pop("y").to_numpy(),
        np.arange(n) % 5,
        np.random.default_rng(0).uniform(1, 2, n),
    )
    result = api.cv(
        data=columns_of(frame.assign(y=y, f=folds)),
        target="y",
        weights=w,
        fold_column="f",
        alphas=ALPHAS,
    )
    # Levels of one category are dependent, so a lasso's choice among them need not be unique.
    result["curves"].pop()
    assert_plain(result, frame, y, folds, w=w)


@pytest.mark.slow
@pytest.mark.parametrize("intercept", [True, False])
def test_a_category_of_hundreds_of_levels(api, intercept):
    random, frame = np.random.default_rng(0), messy(1500, seed=3)
    shops = np.append(np.arange(1300) // 2, random.integers(700, size=200))
    y, folds = frame.pop("y").to_numpy() + np.sin(shops), random.integers(3, size=1500)
    frame["shop"], w = [f"s{each}" for each in shops], random.uniform(1, 2, 1500)
    options = {"data": columns_of(frame.assign(y=y)), "target": "y", "categorical": ["shop"]}
    options |= {"weights": w, "fold_ids": folds, "alphas": [1.0, 0.1], "fit_intercept": intercept}
    for method in ("ridge", "elastic_net"):
        assert_plain(api.cv(**options, method=method), frame, y, folds, w=w, intercept=intercept)


def test_a_long_category_alone_predicts_the_mean_of_each_level(api):
    shops, y = np.arange(2100) % 700, np.random.default_rng(0).normal(size=2100)
    data = {"shop": [f"s{each}" for each in shops]}
    model = api.fit(data=data | {"y": y.tolist()}, target="y", categorical=["shop"])
    means = np.bincount(shops, y) / 3
    assert_allclose(api.predict(model, data=data)["predictions"], means[shops], atol=1e-10)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    "kind", ["numbers", "levels", "gaps", pytest.param("wide", marks=pytest.mark.slow)]
)
def test_leave_one_out(api, kind, standardize):
    frame = messy(70, seed=4, gaps=0.1 if kind == "gaps" else 0)
    y, w = frame.pop("y").to_numpy(), np.random.default_rng(0).uniform(1, 3, 70)
    frame.loc[0, "w"] = 40
    frame = {
        "numbers": frame.drop(columns="city"),
        "wide": pd.DataFrame(problem(70, 90)[0]).add_prefix("x"),
    }.get(kind, frame)
    options = {"data": columns_of(frame.assign(y=y)), "target": "y", "folds": "loo", "weights": w}
    result = api.cv(
        **options,
        method="ridge",
        alphas=[*ALPHAS, 0] if standardize else ALPHAS,
        standardize=standardize,
    )
    assert len(result["folds"]) == 70
    assert_plain(result, frame, y, np.arange(70), w=w, standardize=standardize)


def powers(x, seen, mean, std):
    return [((x - mean) / std) ** power for power in (1, 2, 3)]


def bumps(x, seen, mean, std):
    centres = np.linspace(seen.min(), seen.max(), 4)
    return [np.exp(-0.5 * ((x - centre) / (centres[2] - centres[0])) ** 2) for centre in centres]


@pytest.mark.parametrize("expand", [powers, bumps])
def test_feature_maps_are_relearned_in_each_fold(api, expand):
    frame = messy(120, seed=1)
    y, folds = frame.pop("y").to_numpy(), np.arange(120) % 4
    maps = {name: {"kind": "gaussian", "count": 4} for name in "uvw"}
    result = api.cv(
        data=columns_of(frame.assign(y=y)), target="y", fold_ids=folds, alphas=[*ALPHAS, 0],
        method="ridge", **({"degree": 3} if expand is powers else {"feature_maps": maps}),
    )  # fmt: skip
    assert_plain(result, frame, y, folds, expand=expand)


def test_time_folds_go_forward_and_keep_equal_times_together(api):
    X, y = problem(120, 3)
    day = np.random.default_rng(0).permutation(np.arange(120) // 30)
    frame = pd.DataFrame(X).add_prefix("x")
    data = columns_of(frame.assign(y=y, day=[f"2024-0{d + 1}-15" for d in day]))
    result = api.cv(data=data, target="y", time_column="day", folds=3, alphas=ALPHAS)
    assert [(fold["n_train"], fold["n_test"]) for fold in result["folds"]] == [
        (30, 30),
        (60, 30),
        (90, 30),
    ]
    assert_plain(result, frame, y, day, forward=True)
    past = api.fit(X=X[day < 3], y=y[day < 3])
    for holdout in ({"test_from": "2024-04-01"}, {"test_fraction": 0.2}):
        model = api.fit(data=data, target="y", time_column="day", **holdout)
        assert (model["intercept"], model["metrics"]["test"]["n"]) == (
            pytest.approx(past["intercept"]),
            30,
        )


def test_groups_stay_whole(api):
    X, y = problem(60, 3)
    frame, groups = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(0).integers(0, 5, 60)
    table = {"data": columns_of(frame.assign(y=y, g=groups)), "target": "y", "group_column": "g"}
    assert_plain(api.cv(**table, alphas=ALPHAS), frame, y, groups)
    assert api.fit(**table, test_fraction=0.2)["metrics"]["test"]["n"] in np.bincount(groups)
    assert api.refused("/cv", **table, folds=6)["code"] == "too_few_rows"


def test_a_row_of_weight_zero_changes_nothing(api):
    X, y = problem(50, 4)
    kept = np.arange(50) % 7 > 0
    options = {"method": "lasso", "test_fraction": 0.2, "seed": 5}
    weighted, deleted = (
        api.cv(X=X, y=y, weights=1.0 * kept, **options),
        api.cv(X=X[kept], y=y[kept], **options),
    )
    assert weighted["curves"] == deleted["curves"]
    assert weighted["model"]["metrics"] == deleted["model"]["metrics"]


def test_the_choices_follow_from_the_curve(api):
    X, y = problem(103, 20, noise=3, real=3)
    result = api.cv(X=X, y=y, method="lasso", selection="one_se")
    curve, model = result["curves"][0], result["model"]
    best = int(np.argmin(curve["mean_mse"]))
    within = np.array(curve["mean_mse"]) <= curve["mean_mse"][best] + curve["se_mse"][best]
    assert result["best"]["alpha"] == curve["alphas"][best]
    assert model["alpha"] == result["one_se"]["alpha"] == np.array(curve["alphas"])[within].max()
    assert sorted({fold["n_test"] for fold in result["folds"]}) == [10, 11]
    direct = api.fit(X=X, y=y, method="lasso", alpha=model["alpha"])
    assert model["coefficients"] == pytest.approx(direct["coefficients"])
    at = curve["alphas"].index(model["alpha"])
    assert curve["train_mse"][at] == pytest.approx(direct["metrics"]["train"]["mse"])


def test_the_standard_error_is_that_of_the_folds(api):
    X, y = problem(100, 3)
    result = api.cv(X=X, y=y, method="ols", refit=False)
    errors = [fold["mse"] for fold in result["folds"]]
    assert result["best"]["se_mse"] == pytest.approx(np.std(errors, ddof=1) / np.sqrt(10))
    assert result["model"] is None


def test_seeds_give_different_and_repeatable_folds(api):
    X, y = problem(40, 2)
    errors = [
        api.cv(X=X, y=y, method="ols", seed=seed)["best"]["mean_mse"] for seed in (0, 0, 1, 2)
    ]
    assert errors[0] == errors[1]
    assert len(set(errors)) == 3


def test_only_the_default_grid_is_extended(api):
    X, y = problem(200, 3, noise=1e-3)
    assert len(api.cv(X=X, y=y, method="lasso")["curves"][0]["alphas"]) > 100
    assert "alpha_at_grid_edge" in codes(api.cv(X=X, y=y, method="lasso", alphas=[1, 0.1]))


def test_degrees_are_searched(api):
    x = np.linspace(-2, 2, 80)
    y = x**3 - x + 0.3 * np.random.default_rng(0).normal(size=80)
    result = api.cv(X=x[:, None], y=y, method="ols", degrees=[0, 1, 3, 9], selection="one_se")
    assert [curve["degree"] for curve in result["curves"]] == [0, 1, 3, 9]
    assert list(result["model"]["coefficients"]) == ["x1", "x1^2", "x1^3"]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_on_a_long_category_is_ridge_on_its_indicators(api, fit_intercept):
    X, y = problem(1500, 2)
    shops = np.arange(1500) // 10
    y = y + np.sin(shops)
    options = {"method": "ridge", "fold_ids": np.arange(1500) % 3, "fit_intercept": fit_intercept}
    options["alphas"] = [1e-4, 0.1, 30]
    data = {"a": X[:, 0].tolist(), "b": X[:, 1].tolist(), "shop": shops.tolist(), "y": y.tolist()}
    coded = api.cv(data=data, target="y", categorical=["shop"], **options)
    plain = api.cv(X=np.column_stack([X, np.eye(150)[shops]]), y=y, **options)
    assert_allclose(coded["curves"][0]["mean_mse"], plain["curves"][0]["mean_mse"], 1e-9)
    assert_allclose(
        *(list(each["model"]["coefficients"].values()) for each in (coded, plain)), 1e-8
    )


def test_leave_one_out_in_single_precision_matches_refits(api):
    X, y = problem(3000, 6, 0.8)
    alphas, held = np.array([3, 0.2, 1e-3]), np.zeros((3000, 3))
    for row in range(3000):
        rest, target = np.delete(X, row, 0), np.delete(y, row)
        z, own = ((each - rest.mean(axis=0)) / rest.std(axis=0) for each in (rest, X[row]))
        systems = z.T @ z + len(z) * alphas[:, None, None] * np.eye(6)
        held[row] = y[row] - target.mean() - np.linalg.solve(systems, z.T @ target) @ own
    (curve,) = api.cv(X=X, y=y, method="ridge", folds="loo", alphas=alphas)["curves"]
    assert_allclose(curve["mean_mse"], (held**2).mean(axis=0), 1e-10)
