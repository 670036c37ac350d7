"""Chosen references and pairs, crosses with categories, and relations that new rows break."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from tests.glm_oracles import draw, statsmodels_family
from tests.oracles import columns_of


def people(n=400, family="gaussian"):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.uniform(20, 60, n),
            "hours": random.normal(size=n),
            "city": random.choice(["Bergen", "Oslo", "Bodo"], n),
            "plan": random.choice(["free", "paid"], n),
        }
    )
    eta = frame.age / 40 * (frame.city == "Oslo") + frame.hours / 2 - (frame.plan == "paid")
    return frame.assign(y=draw(family, eta.to_numpy(), random))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize(
    ("interactions", "formula"),
    [
        (True, "age*hours + (age + hours)*(city + plan)"),
        ([["age", "city"]], "age*city + hours + plan"),
        ([["city", "plan"], ["hours", "age"]], "city*plan + hours*age"),
    ],
)
def test_crosses_match_a_formula(api, family, interactions, formula):
    frame = people(family=family)
    model = api.fit(
        frame.to_csv(index=False), target="y", family=family, covariance="classical",
        interactions=json.dumps(interactions), references='{"city": "Oslo"}',
    )  # fmt: skip
    ordered = frame.assign(city=pd.Categorical(frame.city, ["Oslo", "Bergen", "Bodo"]))
    theirs = smf.glm(f"y ~ {formula}", ordered, family=statsmodels_family(family)).fit(tol=1e-14)
    terms = {
        frozenset(name.split("*")): (
            model["coefficients"].get(name, model["intercept"]),
            term["std_error"],
        )
        for name, term in model["inference"]["terms"].items()
        if term["std_error"]
    }
    names = [
        name.replace("[T.", "=").replace("]", "").replace("Intercept", "intercept")
        for name in theirs.params.index
    ]
    assert len(terms) == len(names)
    assert_allclose(
        [terms[frozenset(name.split(":"))] for name in names],
        np.column_stack([theirs.params, theirs.bse]),
        1e-7,
    )
    assert model["columns"]["city"]["reference"] == "city=Oslo"
    assert_allclose(
        api.predict(model, frame.to_csv(index=False))["predictions"], theirs.fittedvalues, 1e-7
    )


def test_folds_with_crosses_equal_separate_fits(api):
    frame, options = people(90), {"target": "y", "method": "lasso", "interactions": True}
    frame.loc[0, "city"], frame.loc[5, "age"] = "Hamar", np.nan
    folds, total = np.arange(90) % 3, 0
    (curve,) = api.cv(data=columns_of(frame), alphas=[0.01], fold_ids=folds, **options)["curves"]
    for test in (folds == fold for fold in range(3)):
        model = api.fit(data=columns_of(frame[~test]), alpha=0.01, **options)
        total += (
            (frame.y[test] - api.predict(model, data=columns_of(frame[test]))["predictions"]) ** 2
        ).sum()
    assert_allclose(curve["mean_mse"], total / 90, 1e-8)


def test_a_level_only_in_the_holdout_has_no_cross_term(api):
    frame = people(100).assign(t=range(100))
    frame.loc[99, "city"] = "Alta"
    model = api.fit(
        data=columns_of(frame), target="y", time_column="t", test_fraction=0.2, interactions=True
    )
    assert not [name for name in model["coefficients"] if "Alta" in name]
    predicted = api.predict(model, data=columns_of(frame[80:]))["predictions"]
    assert_allclose(
        model["metrics"]["test"]["mse"], np.mean((frame.y[80:] - predicted) ** 2), 1e-10
    )


def test_a_chosen_reference_stays_at_zero_under_a_penalty(api):
    model = api.fit(
        data=columns_of(people()), target="y", method="ridge", references={"city": "oslo"}
    )
    assert model["coefficients"]["city=Oslo"] == 0 > model["coefficients"]["city=Bodo"]
    assert model["columns"]["city"]["reference"] == "city=Oslo"


@pytest.mark.parametrize(
    "options",
    [
        {"references": {"city": "Paris"}},
        {"references": {"age": 30}},
        {"interactions": [["age", "y"]]},
        {"interactions": [["age", "age"]]},
        {"interactions": [["age", "city"]], "signs": {"age": "+"}},
        {"feature_maps": {"age": [{"kind": "log"}, {"kind": "log"}]}},
        {"covariance": "cluster"},
        {"exposure_column": "age"},
        {"family": "poisson", "target_transform": "log"},
    ],
)
def test_options_that_cannot_apply_are_refused(api, options):
    assert (
        api.refused("/fit", data=columns_of(people(30)), target="y", **options)["code"]
        == "invalid_option"
    )


def test_a_column_takes_several_maps(api):
    day = np.arange(200.0)
    y = 0.1 * day + np.sin(2 * np.pi * day / 7) + 3 * np.cos(2 * np.pi * day / 30)
    maps = [
        {"kind": "polynomial", "degree": 1},
        *({"kind": "cyclic", "period": each} for each in (7, 30)),
    ]
    model = api.fit(
        data={"day": day.tolist(), "y": y.tolist()}, target="y", feature_maps={"day": maps}
    )
    expected = {
        "day": 0.1,
        "sin(day, 7)": 1,
        "cos(day, 7)": 0,
        "sin(day, 30)": 0,
        "cos(day, 30)": 3,
    }
    assert model["coefficients"] == pytest.approx(expected, abs=1e-10)


def test_wages_get_a_slope_on_education_for_each_gender(api, reference):
    file = reference / "inference/CPS1985.csv"
    model = api.fit(
        file.read_bytes(), target="wage", features=["education", "gender"], interactions=True
    )
    theirs = smf.ols("wage ~ education*gender", pd.read_csv(file)).fit().params
    assert_allclose(
        model["coefficients"]["education*gender=male"], theirs["education:gender[T.male]"], 1e-9
    )


@pytest.mark.parametrize("options", [{}, {"method": "ridge", "alpha": 0.1}, {"family": "poisson"}])
def test_a_row_that_breaks_a_relation_of_training_is_flagged(api, options):
    a = np.arange(1.0, 21)
    model = api.fit(
        data={"a": a.tolist(), "b": (2 * a).tolist(), "y": (3 * a + a % 3).tolist()},
        target="y",
        **options,
    )
    data = {"a": [10, 10, None], "b": [20, 0, 5]}
    flags = api.predict(model, data=data)["flags"]
    assert [(flag["row"], flag["code"]) for flag in flags] == [
        (1, "broken_relation"),
        (2, "imputed"),
    ]
    assert (
        api.refused("/predict", model_id=model["model_id"], data=data, strict=True)["code"]
        == "broken_relation"
    )


def test_a_number_that_a_category_fixed_is_held_to_it(api):
    frame = people(60)
    frame["size"] = frame.city.map({"Bergen": 290, "Oslo": 700, "Bodo": 50})
    model = api.fit(data=columns_of(frame), target="y")
    assert api.predict(model, data=columns_of(frame))["flag_counts"] == {}
    assert api.predict(model, data=columns_of(frame.assign(size=400)))["flag_counts"] == {
        "broken_relation": 60
    }
