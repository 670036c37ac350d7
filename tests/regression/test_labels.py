"""A yes-or-no target: its labels, its folds and its figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.metrics import log_loss, roc_auc_score

from tests.glm_oracles import (
    deviance,
    draw,
    glm_problem,
)
from tests.server import codes


@pytest.mark.parametrize(
    ("yes", "no", "options", "positive"),
    [
        (True, False, {}, "true"),
        ("Yes", "No", {}, "Yes"),
        ("churned", "stayed", {}, "stayed"),
        ("churned", "stayed", {"positive": "Churned"}, "churned"),
        ("some", "none", {"positive": "some"}, "some"),
        (1, 0, {"method": "auto"}, "1"),
        (5, 2, {"family": "binomial", "positive": 5}, "5"),
        (1, 0, {"positive": 0}, "0"),
    ],
)
def test_two_labels_give_probabilities(api, yes, no, options, positive):
    X, y = glm_problem("binomial", 200, 2, intercept=1, size=2)
    data = {
        "a": X[:, 0].tolist(),
        "b": X[:, 1].tolist(),
        "y": [None, *(yes if v else no for v in y[1:])],
    }
    model = api.fit(data=data, target="y", **options)
    assert (model["family"], model["positive"]) == ("binomial", positive)
    found = np.array(api.predict(model, X=X[1:])["predictions"])
    outcome = y[1:] if positive.lower() == str(yes).lower() else 1 - y[1:]
    assert 0 < found.min() < found.max() < 1
    train = model["metrics"]["train"]
    assert_allclose(
        [train["log_loss"], train["auc"]],
        [log_loss(outcome, found), roc_auc_score(outcome, found)],
        1e-10,
    )
    assert train["auc"] > 0.8


def test_auc_counts_ties_and_weights(api):
    random = np.random.default_rng(0)
    x, w = random.integers(4, size=(300, 1)) * 1.0, random.uniform(1, 5, 300)
    y = draw("binomial", x[:, 0] - 1, random)
    model = api.fit(X=x, y=y, family="binomial", weights=w)
    assert_allclose(
        model["metrics"]["train"]["auc"], roc_auc_score(y, x[:, 0], sample_weight=w), 1e-12
    )


def test_shuffled_folds_and_the_holdout_keep_the_share_of_positives(api):
    X, y = np.random.default_rng(0).normal(size=(500, 1)), 1.0 * (np.arange(500) < 25)
    result = api.cv(X=X, y=y, family="binomial", method="ols", degree=0, test_fraction=0.2)
    losses = [fold["deviance"] for fold in result["folds"]] + [
        result["model"]["metrics"]["test"]["deviance"]
    ]
    assert_allclose(losses, deviance("binomial", y, logit(0.05)).mean(), 1e-9)


def test_a_stray_third_label_is_named_with_no_family_given(api):
    data = {"x": np.sin(np.arange(30)).tolist(), "y": ["yes", "no"] * 14 + ["maybe", "no"]}
    problem = api.refused("/fit", data=data, target="y")
    assert (problem["code"], problem["row"]) == ("third_label", 28)
    assert api.fit(data=data, target="y", missing_values=["maybe"])["metrics"]["train"]["n"] == 29


@pytest.mark.parametrize("method", ["ols", "auto"])
def test_complete_separation_is_reported(api, method):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = api.fit(X=X, y=1.0 * (X[:, 0] > 0.2), family="binomial", method=method)
    assert (
        "x1" in next(each for each in model["findings"] if each["code"] == "separation")["columns"]
    )


def test_a_fold_with_no_positive_row_to_learn_from_is_still_scored(api):
    X, y = glm_problem("binomial", 200, 2)
    y[:70] = 0
    data = {"a": X[:, 0].tolist(), "t": list(range(200)), "y": y.tolist()}
    result = api.cv(data=data, target="y", family="binomial", time_column="t", folds=4)
    assert 1 < result["best"]["mean_deviance"] < 10


def test_a_probability_has_no_interval(api):
    X, y = glm_problem("binomial", 100, 2)
    model = api.fit(X=X, y=y, family="binomial", method="ridge")
    assert (
        api.refused("/predict", model_id=model["model_id"], X=X, interval=0.9)["code"]
        == "no_intervals"
    )


@pytest.mark.parametrize("method", ["ols", "lasso", "auto"])
def test_a_table_of_tallies_is_fitted_as_the_rows_that_it_counts(api, method):
    data = {"x": [0, 0, 1, 1, 2, 2], "y": ["yes", "no"] * 3, "n": [100, 900, 300, 700, 600, 400]}
    model = api.fit(
        data=data, target="y", weight_column="n", weight_kind="frequency", method=method
    )
    assert_allclose(
        api.predict(model, data={"x": [0, 1, 2]})["predictions"], [0.1, 0.3, 0.6], atol=0.02
    )
    assert "overfitting" not in codes(model)


def test_diagnostics_go_on_where_a_sample_has_no_positive_row(api):
    random = np.random.default_rng(0)
    y = 1.0 * (random.permutation(300) < 4)
    table = {"X": (random.normal(size=300) + y)[:, None], "y": y, "family": "binomial"}
    assert api.ask("/learning-curve", **table)["test_deviance"][-1] < 0.2
    assert api.ask("/bias-variance", **table, resamples=100)["mse"] < 0.02


@pytest.mark.parametrize("labels", [(True, False), ("yes", "no")])
def test_y_beside_a_matrix_may_be_labels(api, labels):
    X, y = glm_problem("binomial", 100, 2)
    model = api.fit(X=X, y=[labels[int(1 - each)] for each in y])
    assert model["coefficients"] == api.fit(X=X, y=y, family="binomial")["coefficients"]
