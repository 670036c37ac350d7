"""A target that is fitted on the log scale and judged on its own."""

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.glm_oracles import (
    glm_problem,
)
from tests.oracles import plain_fit, slopes


def test_a_log_target_is_least_squares_on_the_log_and_predicts_means(api):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 2))
    y = np.exp(3 + 0.5 * X[:, 0] + 0.8 * random.normal(size=2000))
    model, theirs = (
        api.fit(X=X, y=y, target_transform="log"),
        sm.OLS(np.log(y), sm.add_constant(X)).fit(),
    )
    assert_allclose([model["intercept"], *slopes(model)], theirs.params, 1e-10)
    assert_allclose(
        [term["std_error"] for term in model["inference"]["terms"].values()], theirs.bse, 1e-10
    )
    found = api.predict(model, X=X, interval=0.9, explain=True)
    predicted = np.array(found["predictions"])
    assert_allclose(predicted, np.exp(theirs.fittedvalues) * model["mean_factor"], 1e-10)
    assert_allclose(predicted.mean(), y.mean(), 1e-10)
    assert_allclose(model["metrics"]["train"]["mse"], np.mean((y - predicted) ** 2), 1e-10)
    assert_allclose(
        found["baseline"] + np.sum(list(found["contributions"].values()), axis=0),
        np.log(predicted),
        1e-10,
    )
    bounds = np.exp(theirs.get_prediction().conf_int(obs=True, alpha=0.1)).T
    assert_allclose([found["lower"], found["upper"]], bounds, 1e-9)


def test_a_log_target_is_cross_validated_in_its_own_units(api):
    (X, y), folds = glm_problem("gamma", 120, 4), np.arange(120) % 3
    (curve,) = api.cv(
        X=X, y=y, target_transform="log", method="lasso", alphas=[0.05], fold_ids=folds
    )["curves"]
    total = 0
    for test in (folds == fold for fold in range(3)):
        b, _ = plain_fit(X[~test], np.log(y[~test]), np.ones(80), 0.05, 1)
        total += (
            (y[test] - np.exp(X[test] @ b) * y[~test].sum() / np.exp(X[~test] @ b).sum()) ** 2
        ).sum()
    assert_allclose([curve["mean_mse"], curve["mean_deviance"]], total / 120, 1e-8)


def test_a_few_huge_predictions_do_not_shrink_the_others_of_a_log_target(api):
    random = np.random.default_rng(3)
    x = random.lognormal(size=2000)
    model = api.fit(X=x[:, None], y=x * random.lognormal(0, 0.3, 2000), target_transform="log")
    assert 0.8 < model["mean_factor"] < 1.3
