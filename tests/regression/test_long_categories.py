"""Families with a link on a category of hundreds of levels, against the same terms as numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.glm_oracles import draw, glm_kkt
from tests.oracles import ARROW, as_arrow


def shops(family, n_rows, n_shops):
    """A table with a long category and a short one; and the same with indicator columns."""
    random = np.random.default_rng(0)
    shop, x = random.permutation(n_rows) % n_shops, random.normal(3, 1, n_rows)
    frame = pd.DataFrame({"x": x + shop / n_shops, "shop": [f"s{at:03}" for at in shop]})
    frame["day"] = random.choice(["mon", "tue", "wed"], n_rows)
    others = {
        "y": draw(family, x / 2 + np.sin(shop) / 2, random),
        "w": random.uniform(1, 2, n_rows),
    }
    indicators = pd.get_dummies(frame, prefix_sep="=", dtype=float)
    return frame.assign(**others), indicators.assign(**others)


def ask(route, frame, family, **options):
    table = {"media_type": ARROW, "target": "y", "weight_column": "w"}
    return route(as_arrow(frame), family=family, **table, **options)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("family", ["binomial", "gamma"])
def test_ridge_is_optimal_and_scores_its_folds_alike(api, family, intercept):
    frame, indicators = shops(family, 1500, 130)
    options = {"method": "ridge", "alphas": [1, 0.1, 1e-3], "folds": 3, "fit_intercept": intercept}
    found, expected = (
        ask(api.cv, each, family, **options)["model"] for each in (frame, indicators)
    )
    assert_allclose(found["cv"]["mean_deviance"], expected["cv"]["mean_deviance"], 1e-6)
    X, y, w = indicators.drop(columns=["y", "w"]), frame.y.to_numpy(), frame.w.to_numpy()
    b = np.array([found["coefficients"][name] for name in X])
    fit = family, X.to_numpy(), y, b, found["intercept"], found["alpha"], 0.0, w
    assert glm_kkt(*fit, intercept=intercept) < 1e-8


def test_a_long_category_with_no_penalty_of_its_own_is_fitted_in_full(api):
    frame, _ = shops("poisson", 1500, 130)
    options = {"method": "ridge", "alpha": 0.1, "penalty_factors": '{"shop": 0}'}
    model = ask(api.fit, frame, "poisson", **options)
    predicted = api.predict(model, as_arrow(frame), media_type=ARROW)["predictions"]
    assert_allclose((frame.w * (frame.y - predicted)).groupby(frame.shop).sum(), 0, atol=1e-7)


@pytest.mark.parametrize("covariance", ["classical", "robust"])
def test_standard_errors_are_alike(api, covariance):
    frame, indicators = shops("gamma", 1500, 210)
    found, expected = (
        ask(api.fit, each, "gamma", covariance=covariance)["inference"]["terms"]
        for each in (frame, indicators.drop(columns=["shop=s000", "day=mon"]))
    )
    assert_allclose(
        [found[name]["std_error"] for name in expected],
        [term["std_error"] for term in expected.values()],
        1e-8,
    )
