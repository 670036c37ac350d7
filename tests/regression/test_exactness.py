"""The solvers against the optimality conditions, closed forms and invariances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.linear_model import Ridge

from tests.oracles import ARROW, as_arrow, kkt, plain_fit, problem, slopes
from tests.server import codes

SHAPES = {
    "tall": (2000, 30, 0.5),
    "correlated": (300, 60, 0.99),
    "nearly square": (61, 60, 0.3),
    "wide": (40, 200, 0.3),
    "very wide": (50, 1500, 0.99),
    "many terms": (1500, 700, 0.8),
    "large support": (600, 250, 0.5, 3, 0.1, 250),
    "between": (400, 300, 0.5),
}


def arrow_of(X, y, **more):
    return as_arrow({f"x{j}": X[:, j] for j in range(X.shape[1])} | {"y": y, **more})


@pytest.mark.parametrize("l1_ratio", [1, 0.999, 0.5, 0.02, 0])
@pytest.mark.parametrize("awkward", [False, True], ids=["plain", "duplicated and weighted"])
@pytest.mark.parametrize("shape", SHAPES)
def test_whole_path_is_optimal(api, shape, awkward, l1_ratio):
    X, y = problem(*SHAPES[shape])
    w = np.ones(len(y))
    if awkward:
        X[:, 5:10], X[:, 10], X[:, 11] = X[:, :5], X[:, 0] + X[:, 1], -3 * X[:, 2]
        w = np.random.default_rng(1).uniform(0.1, 5, len(y))
    result = api.cv(
        arrow_of(X, y, w=w), media_type=ARROW, target="y", weight_column="w", folds=2,
        method="elastic_net", l1_ratio=l1_ratio, n_alphas=20, include_path=True,
    )  # fmt: skip
    curve = result["curves"][0]
    for alpha, b in zip(curve["alphas"], np.array(list(curve["path"].values())).T, strict=True):
        if alpha > 1e-5:  # Below, the check's own rounding is more than 1e-9 of alpha.
            assert kkt(X, y, b, np.average(y - X @ b, weights=w), alpha, l1_ratio, w) < 1e-9


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_are_optimal(api, seed):
    random = np.random.default_rng(seed)
    n, d = random.integers(3, 80), random.choice([1, 2, 8, 40, 120, 400])
    X, y = problem(n, d, random.choice([0, 0.9, 0.999]), seed)
    if seed % 3 == 0:
        X = np.sign(X)  # Many exact ties.
    X = X * 10.0 ** random.uniform(-1, 1, d) + random.normal(size=d)
    w, factors = (
        random.uniform(0.2, 3, n),
        random.choice([0, 0.5, 1, 4], d, p=[0.02, 0.18, 0.6, 0.2]),
    )
    signs = random.choice([0, 1, -1], d, p=[0.6, 0.2, 0.2]) * (seed % 2)
    alpha, l1_ratio = 10 ** random.uniform(-3, 0), random.choice([0, 0.1, 0.7, 1, 1])
    standardize, intercept = (bool(flag) for flag in random.random(2) < 0.7)
    model = api.fit(
        X=X, y=y, weights=w, method="elastic_net", alpha=alpha, l1_ratio=l1_ratio,
        standardize=standardize, fit_intercept=intercept,
        penalty_factors={f"x{j + 1}": factor for j, factor in enumerate(factors)},
        signs={f"x{j + 1}": "+-"[int(sign < 0)] for j, sign in enumerate(signs) if sign},
    )  # fmt: skip
    b, form = slopes(model), {"standardize": standardize, "intercept": intercept}
    assert (b * signs >= 0).all()
    assert kkt(X, y, b, model["intercept"], alpha, l1_ratio, w, factors, signs, **form) < 1e-9
    assert model["convergence"]["kkt_residual"] < 1e-9


@pytest.mark.parametrize("method", ["ridge", "lasso", "elastic_net"])
@pytest.mark.parametrize("shape", [(200, 10), (30, 100), (30, 700)])
@pytest.mark.parametrize("alpha", [1e-7, 1e-13, 1e-30])
def test_a_tiny_alpha_is_not_refused(api, method, shape, alpha):
    X, y = problem(*shape, 0.9)
    X[:, 1] = X[:, 0]
    model = api.fit(X=X, y=y, method=method, alpha=alpha)
    best = api.fit(X=X, y=y)["metrics"]["train"]["mse"]
    assert model["metrics"]["train"]["mse"] == pytest.approx(best, abs=1e-8)
    assert np.abs(slopes(model)).max() < 100


@pytest.mark.parametrize("shape", [(100, 8), (20, 60), (30, 600)])
@pytest.mark.parametrize("alpha", [0, 1e-3, 1, 1e4])
def test_ridge_and_least_squares_equal_their_closed_forms(api, shape, alpha):
    X, y = problem(*shape, 0.7)
    w = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = api.fit(X=X, y=y, weights=w, method="ridge", alpha=alpha)
    b, level = plain_fit(X, y, w, alpha, 0)
    assert_allclose(slopes(model), b, rtol=1e-9, atol=1e-11 * np.abs(b).max())
    assert model["intercept"] == pytest.approx(level, rel=1e-9)


def test_ridge_on_raw_columns_of_wildly_different_sizes(api):
    X, y = problem(50, 3, 0.5)
    X *= [1e9, 1, 1e-3]
    alphas = np.geomspace(10, 1e-9, 30)
    result = api.cv(X=X, y=y, method="ridge", alphas=alphas, standardize=False, include_path=True)
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    for alpha, b in zip(
        alphas, np.array(list(result["curves"][0]["path"].values())).T, strict=True
    ):
        exact = np.linalg.solve(Z.T @ Z / 50 + np.diag(alpha / X.var(axis=0)), Z.T @ y / 50)
        assert_allclose(b, exact / X.std(axis=0), rtol=1e-9)


def test_the_sum_scale_is_the_textbook_one(api):
    X, y = problem(60, 5)
    ridge = api.fit(X=X, y=y, method="ridge", alpha=7, alpha_scale="sum", standardize=False)
    assert_allclose(slopes(ridge), Ridge(alpha=7).fit(X, y).coef_, rtol=1e-10)
    lasso = api.fit(X=X, y=y, method="lasso", alpha=12, alpha_scale="sum")
    assert lasso["alpha"] == 12
    assert_allclose(slopes(lasso), slopes(api.fit(X=X, y=y, method="lasso", alpha=0.1)), rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"method": "lasso", "alpha": 0.1}, {"degree": 2}])
def test_weights_equal_repeated_rows(api, options):
    X, y = problem(40, 4)
    times = np.random.default_rng(0).integers(0, 4, 40)
    weighted = api.fit(X=X, y=y, weights=times, weight_kind="frequency", **options)
    repeated = api.fit(X=X.repeat(times, axis=0), y=y.repeat(times), **options)
    assert weighted["coefficients"] == pytest.approx(repeated["coefficients"], rel=1e-10)
    assert weighted["normalization"]["std"] == pytest.approx(repeated["normalization"]["std"])
    for name, term in (weighted["inference"] or {"terms": {}})["terms"].items():
        assert term == pytest.approx(repeated["inference"]["terms"][name])


@pytest.mark.parametrize("shape", [(200, 5), (20, 400)])
def test_units_and_offsets_do_not_change_predictions(api, shape):
    X, y = problem(*shape)
    X = np.round(X * 1024)
    moved = (X + 2.0**40) * 2.0 ** np.random.default_rng(0).integers(-300, 300, shape[1])
    first, second = (api.cv(X=each, y=y, n_alphas=10)["model"] for each in (X, moved))
    assert_allclose(
        api.predict(second, X=moved)["predictions"],
        api.predict(first, X=X)["predictions"],
        atol=1e-9,
    )


@pytest.mark.parametrize("n", [30, 60_000])
def test_nearly_dependent_columns_are_still_told_apart(api, n):
    X, _ = problem(n, 3)
    X[:, 2] = X[:, 0] + 1e-9 * X[:, 2]
    model = api.fit(X=X, y=X @ [1, 2, 3])
    assert_allclose(slopes(model), [1, 2, 3], rtol=1e-5)
    assert "collinear_columns" not in codes(model)


def test_dependent_columns_share_their_effect_and_are_named(api):
    X, y = problem(500, 5)
    X[:, 4] = 2 * X[:, 0] - X[:, 1]
    model = api.fit(X=X, y=y)
    assert_allclose(slopes(model), plain_fit(X, y, np.ones(500), 0, 0)[0], rtol=1e-10)
    assert model["findings"][0]["columns"] == ["x1", "x2", "x5"]
    assert model["inference"]["terms"]["x5"]["std_error"] is None


@pytest.mark.parametrize("shape", [(80, 12), (60, 300)])
def test_least_squares_with_signs_is_nonnegative_least_squares(api, shape):
    X, y = problem(*shape, 0.6)
    X = np.abs(X) + np.abs(X[:, :1])
    signs = {f"x{j + 1}": "+" for j in range(shape[1])}
    model = api.fit(X=X, y=y + 3, signs=signs, fit_intercept=False)
    assert_allclose(slopes(model), nnls(X, y + 3)[0], atol=1e-9)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_numbers_whose_squares_leave_float64_are_refused(api, size):
    refusal = api.refused("/fit", X=[[size], [2 * size], [4 * size]], y=[1, 2, 3])
    assert (refusal["code"], refusal["column"]) == ("number_out_of_range", "x1")


@pytest.mark.parametrize("options", [{}, {"method": "ridge", "alpha": 1e-9}])
def test_a_square_that_is_constant_but_for_rounding_is_no_feature(api, options):
    model = api.fit(X=[[36.6], [36.7]] * 2, y=[1, 3, 2, 4], degree=2, **options)
    assert api.predict(model, X=[[36.65]])["predictions"] == pytest.approx([2.5])


@pytest.mark.parametrize("seed", range(20))
def test_signs_hold_among_dependent_columns(api, seed):
    X, y = problem(4 if seed % 2 else 30, 6, seed=seed)
    X[:, 4] = X[:, 0] + X[:, 1]
    held = [0, 1, 2, 3, 4, 5] if seed % 4 < 2 else [0, 3]
    model = api.fit(X=X, y=y, signs={f"x{j + 1}": "+" for j in held})
    either_way = np.hstack([X, -np.delete(X, held, axis=1)])
    best = nnls(either_way - either_way.mean(axis=0), y - y.mean())[1] ** 2 / len(y)
    assert (slopes(model)[held] >= 0).all()
    assert model["metrics"]["train"]["mse"] == pytest.approx(best, abs=1e-10)


def test_unpenalized_terms_may_be_ill_conditioned(api):
    data = {
        "year": [1990, 1993, 1997, 2000, 2004, 2007, 2011, 2015],
        "z": [3, 1, 4, 1, 5, 9, 2, 6],
        "y": [1, 3, 2, 5, 4, 7, 8, 7],
    }
    options = {"data": data, "target": "y", "degree": 2, "standardize": False}
    model = api.fit(**options, method="ridge", alpha=1e12, penalty_factors={"year": 0})
    assert slopes(model)[:2] == pytest.approx(
        np.polyfit(data["year"], data["y"], 2)[1::-1], rel=1e-6
    )
    assert api.cv(**options, penalty_factors={"year": 0})["model"]
