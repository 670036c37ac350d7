"""`auto`'s choice between an additive model and a linear one, and of the scale."""

import numpy as np
import pandas as pd
import pytest

from tests.glm_oracles import draw
from tests.oracles import columns_of, problem
from tests.regression.curved import curved, fit, predict


@pytest.mark.parametrize("seed", range(6))
def test_linear_data_stays_linear(api, seed):
    X, y = problem(200 * (1 + seed), 6, 0.3, seed)
    model = api.fit(X=X, y=y + 30, method="auto")
    assert (model["method"] != "additive", model["target_transform"]) == (True, None)
    assert {
        (each["method"] == "additive", each["target_transform"]) for each in model["comparison"]
    } == {(False, None), (False, "log"), (True, None), (True, "log")}
    assert [each["method"] for each in model["comparison"] if each["chosen"]] == [model["method"]]


def test_pure_noise_shows_no_skill(api):
    random, ratios = np.random.default_rng(0), []
    for _ in range(12):
        X, y = random.normal(size=(300, 10)), random.normal(size=300)
        ratios.append(api.fit(X=X, y=y, method="additive")["cv"]["mse"] / y.var())
    assert 1 < np.mean(ratios) < 1.05


@pytest.mark.parametrize(
    ("drawn", "scale"), [("gamma", ("gaussian", "log")), ("poisson", ("poisson", None))]
)
def test_a_target_that_multiplies_gets_the_log_scale(api, drawn, scale):
    frame, truth = curved(3000)
    model = fit(
        api, frame, draw(drawn, truth + frame.idle / 2, np.random.default_rng(0)), method="auto"
    )
    assert (model["method"], model["family"], model["target_transform"]) == ("additive", *scale)
    (chosen,) = (each for each in model["comparison"] if each["chosen"])
    assert chosen["mean_deviance"] == model["cv"]["mse"]
    assert predict(api, model, frame).min() > 0


def test_groups_keep_a_column_that_names_them_from_looking_skilled(api):
    random, groups = np.random.default_rng(0), np.arange(1200) // 40
    data = {
        "g": groups.tolist(),
        "x": random.normal(size=30)[groups].tolist(),
        "y": (random.normal(size=30)[groups] + 0.1 * random.normal(size=1200)).tolist(),
    }
    assert api.fit(data=data, target="y", method="auto", group_column="g")["cv"][
        "mse"
    ] > 0.9 * np.var(data["y"])


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 1},
        {"interactions": True},
        {"alphas": [0.1]},
        {"feature_maps": {"x1": {"kind": "spline"}}},
    ],
)
def test_chosen_terms_make_auto_linear(api, options):
    X, y = problem(100, 3)
    auto, linear = (
        api.cv(X=X, y=y + X[:, 0] ** 2, method=method, **options) for method in ("auto", "linear")
    )
    assert auto["curves"] == linear["curves"]
    assert api.refused("/cv", X=X, y=y, method="additive", **options)["code"] == "invalid_option"


def test_a_table_too_wide_for_curves_is_linear(api):
    X, y = problem(60, 300)
    assert "additive" not in [
        each["method"] for each in api.fit(X=X, y=y, method="auto")["comparison"]
    ]


def test_the_diagnostics_refit_what_auto_chose(api):
    frame, truth = curved(500)
    table = {"data": columns_of(frame.assign(y=truth)), "target": "y", "method": "auto"}
    curve, parts = (
        api.ask("/learning-curve", **table, sizes=[5, 60, 400]),
        api.ask("/bias-variance", **table, resamples=8),
    )
    assert curve["method"] == parts["method"] == "additive"
    assert curve["test_mse"][2] < curve["test_mse"][1] / 4
    assert parts["mse"] < truth.var() / 10


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_straight_effect_does_not_cost_the_curves(api, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"z": random.lognormal(0, 1.5, 2000), "a": random.normal(size=2000)})
    truth = frame.z + 2 * np.sin(2 * frame.a)
    model = fit(api, frame, truth + 0.3 * random.normal(size=2000), method="auto")
    assert np.std(predict(api, model, frame) - truth) < 0.1
