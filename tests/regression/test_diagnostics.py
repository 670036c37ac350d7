"""Findings, the learning curve, and bias and variance."""

from xml.etree import ElementTree

import numpy as np
import pytest

from tests.oracles import columns_of, messy, problem
from tests.server import codes


@pytest.mark.parametrize(
    "options", [{}, {"test_fraction": 0.2}, {"method": "auto"}, {"method": "ridge", "alpha": 0.01}]
)
@pytest.mark.parametrize(
    ("n", "d", "noise"), [(100, 3, 0.5), (500, 5, 0.1), (1000, 30, 2), (200, 8, 0.02)]
)
def test_a_healthy_fit_raises_nothing(api, options, n, d, noise):
    for seed in range(4):
        X, errors = problem(n, d, 0.3, seed, noise, real=0)
        assert codes(api.fit(X=X, y=X.sum(axis=1) + errors, **options)) == []


@pytest.mark.parametrize(
    "options", [{}, {"test_fraction": 0.2}, {"method": "ridge", "alpha": 1e-6}]
)
def test_overfitting_and_few_samples(api, options):
    X, y = problem(120, 90)
    assert codes(api.fit(X=X, y=y, **options)) == ["overfitting", "few_samples"]


def test_underfitting_is_cured_by_its_advice(api):
    random = np.random.default_rng(0)
    X = random.uniform(0, 3, (300, 2))
    y = X[:, 0] + X[:, 1] ** 2 + random.normal(0, 0.3, 300)
    (curved,) = api.fit(X=X, y=y)["findings"]
    assert (curved["code"], curved["columns"]) == ("underfitting", ["x2"])
    assert codes(api.fit(X=X, y=y, degree=2)) == []
    assert (
        "penalty" in api.fit(X=X, y=y, degree=2, method="ridge", alpha=3)["findings"][0]["message"]
    )
    assert codes(api.fit(X=X, y=y, method="lasso", alpha=99)) == ["underfitting", "empty_model"]


def test_a_copy_of_the_target_is_a_leak(api):
    X, y = problem(200, 6)
    X[:, 3] = 1.2 * y + 0.001 * X[:, 3]
    (leak,) = api.fit(X=X, y=y)["findings"]
    assert (leak["code"], leak["columns"]) == ("target_leak", ["x4"])


def test_the_learning_curve_follows_theory(api):
    X, y = problem(4000, 10)
    curve = api.ask("/learning-curve", X=X, y=y, sizes=[40, 3000], folds=20)
    assert curve["train_mse"] == pytest.approx([1 - 11 / 40, 1], rel=0.15)
    assert curve["test_mse"] == pytest.approx([1 + 11 / 28, 1], rel=0.15)
    whole = api.ask("/learning-curve", X=X, y=y, sizes=[3600])
    assert whole["test_mse"] == pytest.approx([api.cv(X=X, y=y, method="ols")["best"]["mean_mse"]])


def test_bias_and_variance_follow_theory(api):
    X, noise = problem(3000, 5, real=0)
    truth = X[:, 0] + X[:, 1] ** 2
    table = {"X": np.column_stack([X, truth]), "y": truth + noise}
    found = api.ask("/bias-variance", **table, truth_column="x6", resamples=300)
    assert (found["bias2"], found["noise"]) == pytest.approx((2, 1), rel=0.1)
    # The sandwich formula: E[error²·x²] is 11 for x2, and 3 for each of the other five terms.
    assert found["variance"] == pytest.approx((11 + 5 * 3) / 3000, rel=0.2)
    assert found["coefficients"]["x3"]["std"] == pytest.approx(np.sqrt(3 / 3000), rel=0.15)
    blind = api.ask("/bias-variance", **table, exclude=["x6"], resamples=300)
    assert (blind["bias2"], blind["noise"], blind["variance"]) == (None, None, found["variance"])
    assert blind["bias2_plus_noise"] == pytest.approx(found["bias2_plus_noise"], rel=0.05)


def test_lasso_selects_real_columns_more_often(api):
    X, noise = problem(200, 4, real=0)
    found = api.ask("/bias-variance", X=X, y=X[:, 0] + noise, method="lasso", alpha=0.2)[
        "coefficients"
    ]
    assert found["x1"]["selected"] == 1
    assert found["x2"]["selected"] < 0.5


@pytest.mark.parametrize("route", ["/learning-curve", "/bias-variance"])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "auto"},
        {"method": "lasso", "alphas": [0.01, 1, 0.1]},
        {"degrees": [2, 0], "time_column": "w"},
        {"feature_maps": {"u": {"kind": "spline"}}, "group_column": "g"},
    ],
)
def test_sweeps_and_charts_on_a_messy_table(api, route, options):
    options |= {"data": columns_of(messy(80).assign(g=np.arange(80) // 4)), "target": "y"}
    more = {"resamples": 20} if route == "/bias-variance" else {"folds": 3}
    reply = api.ask(route, **options, **more)
    for key in ("alpha", "degree"):
        if f"{key}s" in options:
            assert [point[key] for point in reply["curve"]] == options[f"{key}s"]
    chart = api.send_table(route, headers={"accept": "image/svg+xml"}, **options, **more)
    assert chart.headers["content-type"] == "image/svg+xml"
    assert "quared error" in "".join(ElementTree.fromstring(chart.content).itertext())


def test_a_missing_product_is_underfitting_and_uneven_weights_are_not(api):
    X, noise = problem(300, 3, real=0)
    (finding,) = api.fit(X=X, y=X[:, 0] * (1 + 2 * X[:, 1]) + 0.1 * noise)["findings"]
    assert (finding["code"], finding["columns"]) == ("underfitting", ["x1", "x2"])
    weights = np.exp(2.5 * np.random.default_rng(1).normal(size=300))
    assert codes(api.fit(X=X, y=X.sum(axis=1) + noise, weights=weights)) == []


def test_a_rounded_copy_is_a_leak_and_a_precise_law_is_not(api):
    X, noise = problem(200, 3, real=0)
    y = 2 * X[:, 0] + X[:, 1]
    assert codes(api.fit(X=X, y=y + 0.01 * noise)) == []
    X[:, 2] = np.round(y + noise, 1)
    assert codes(api.fit(X=X, y=y + noise)) == ["target_leak"]
