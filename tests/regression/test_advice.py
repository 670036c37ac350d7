"""Findings that can be trusted: each is checked by following its advice."""

import numpy as np
import pandas as pd
import pytest

from tests.oracles import problem
from tests.server import codes


def message(model, code):
    return next(each["message"] for each in model["findings"] if each["code"] == code)


def quarters(frame, seed=0):
    test = np.random.default_rng(seed).permutation(len(frame)) < len(frame) // 4
    return frame[~test].to_csv(index=False), frame[test]


@pytest.mark.slow
def test_diamonds_get_positive_prices_and_the_dearest_are_covered(api, reference):
    train, test = quarters(pd.read_csv(reference / "accuracy/diamonds.csv"))
    found = api.predict(
        api.fit(train, target="price", method="auto"), test.to_csv(index=False), interval=0.9
    )
    covered = ((found["lower"] <= test.price) & (test.price <= found["upper"])).to_numpy()
    assert min(found["predictions"]) > 0
    assert covered[np.argsort(found["predictions"])[-len(test) // 5 :]].mean() >= 0.85


def test_a_drifting_target_fails_on_its_holdout_until_time_is_a_feature(api, reference):
    file = (reference / "tables/bike_day.csv").read_bytes()
    options = {"target": "cnt", "time_column": "dteday", "test_fraction": 0.2}
    model = api.fit(file, features="temp", **options)
    assert f"{model['metrics']['test']['rmse']:,.0f}" in message(model, "fails_on_holdout")
    assert "`features`" in message(model, "fails_on_holdout")
    followed = api.fit(file, features=["temp", "dteday"], **options)
    assert followed["metrics"]["test"]["rmse"] < 0.7 * model["metrics"]["test"]["rmse"]


def test_intervals_over_time_come_from_forward_errors(api, reference):
    frame, found = pd.read_csv(reference / "tables/bike_day.csv"), {}
    for covariance in ("auto", "classical"):
        for end in range(365, 640, 91):
            model = api.fit(
                frame[:end].to_csv(index=False),
                target="cnt",
                features="temp",
                time_column="dteday",
                covariance=covariance,
            )
            later = frame[end : end + 91]
            reply = api.predict(model, later.to_csv(index=False), interval=0.9)
            found.setdefault(covariance, []).append(
                np.mean((reply["lower"] <= later.cnt) & (later.cnt <= reply["upper"]))
            )
    assert np.mean(found["auto"]) > np.mean(found["classical"]) + 0.05


@pytest.mark.parametrize(
    "seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)]
)
def test_a_few_huge_houses_are_not_called_overfitting(api, reference, seed):
    train, _ = quarters(pd.read_csv(reference / "accuracy/ames.csv"), seed)
    model = api.fit(train, target="Sale_Price", method="auto")
    assert set(codes(model)) <= {"influential_rows"}
    assert "Gr_Liv_Area" in [each["columns"][0] for each in model["effects"][:5]]


def test_a_curve_is_found_in_any_row_order_and_auto_follows_it(api):
    random = np.random.default_rng(0)
    x = np.sort(random.uniform(-1, 3, 5000))
    y, shuffle = x**2 + 0.5 * random.normal(size=5000), random.permutation(5000)
    model = api.fit(X=x[:, None], y=y)
    assert model["findings"] == api.fit(X=x[shuffle, None], y=y[shuffle])["findings"]
    assert "`auto`" in message(model, "underfitting")
    followed = api.fit(X=x[:, None], y=y, method="auto")
    assert (codes(followed), followed["cv"]["mse"] < 0.27) == ([], True)


def test_a_wide_lasso_is_sent_to_see_how_often_terms_are_selected(api):
    X, y = problem(120, 200, real=5)
    assert "/bias-variance" in message(api.fit(X=X, y=y, method="lasso"), "few_samples")
    spread = api.ask("/bias-variance", X=X, y=y, method="lasso", resamples=30)["coefficients"]
    assert 1 <= sum(each["selected"] == 1 for each in spread.values()) <= 6


def test_overfitting_is_quoted_in_the_targets_units_and_a_penalty_helps(api):
    X, y = problem(100, 60, real=3)
    model = api.fit(X=X, y=1e4 * y, test_fraction=0.3)
    assert f"{model['metrics']['test']['rmse']:,.0f}" in message(model, "overfitting")
    assert "`linear`" in message(model, "overfitting")
    followed = api.fit(X=X, y=1e4 * y, test_fraction=0.3, method="linear")
    assert followed["metrics"]["test"]["rmse"] < 0.6 * model["metrics"]["test"]["rmse"]


@pytest.mark.parametrize("n", [300, 20_000])
def test_influential_rows_are_named_and_removing_them_helps(api, n):
    X, y = problem(n, 3)
    y[[7, n - 20]] += [300, -500]
    (finding,) = (
        each for each in api.fit(X=X, y=y)["findings"] if each["code"] == "influential_rows"
    )
    assert finding["rows"] == [7, n - 20]
    followed = api.fit(X=np.delete(X, finding["rows"], 0), y=np.delete(y, finding["rows"]))
    assert (codes(followed), followed["metrics"]["train"]["rmse"] < 1.1) == ([], True)
