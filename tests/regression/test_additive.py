"""The additive model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from tests.glm_oracles import FAMILIES, deviance, draw
from tests.oracles import ARROW, as_arrow, columns_of, messy
from tests.regression.curved import curved, effect, fit, predict
from tests.server import codes


@pytest.mark.parametrize("family", ["gaussian", *FAMILIES])
def test_curves_levels_and_pairs_are_recovered(api, family):
    (frame, truth), (new, expected) = curved(4000), curved(2000, 1)
    model = fit(
        api, frame, draw(family, truth, np.random.default_rng(2)), method="additive", family=family
    )
    found = predict(api, model, new, explain=True)
    link = {"gaussian": np.array, "binomial": logit}.get(family, np.log)
    assert np.std(link(found["predictions"]) - expected) < (0.3 if family == "binomial" else 0.2)
    assert_allclose(
        found["baseline"] + np.sum(list(found["contributions"].values()), axis=0),
        link(found["predictions"]),
        atol=1e-9,
    )
    assert {frozenset(each["columns"]) for each in model["effects"][:4]} == {
        frozenset(each) for each in ("a", "b", "bc", ["city"])
    }
    assert codes(model) == []


@pytest.mark.parametrize(
    "options",
    [
        {"method": "additive", "max_pairs": 0},
        {},
        {"degree": 3},
        {"method": "ridge", "fit_intercept": False},
        {"feature_maps": {"u": {"kind": "spline"}}},
    ],
)
def test_an_effect_is_its_columns_contribution(api, options):
    frame = messy(400)
    model = api.fit(data=columns_of(frame), target="y", **options)
    contributions = api.predict(model, data=columns_of(frame), explain=True)["contributions"]
    sizes = [each["importance"] for each in model["effects"]]
    assert sizes == sorted(sizes, reverse=True)
    for each in model["effects"]:
        (name,) = each["columns"]
        assert_allclose(each["importance"], np.std(contributions[name]), 1e-8)
        rows = columns_of(frame[:1]) | {name: each["x"]}
        rows = {column: cells * (len(each["x"]) // len(cells)) for column, cells in rows.items()}
        assert_allclose(
            each["effect"],
            api.predict(model, data=rows, explain=True)["contributions"][name],
            atol=1e-9,
        )
    assert_allclose(
        effect(model, "u")["missing"], contributions["u"][frame.u.isna().argmax()], atol=1e-9
    )


@pytest.mark.parametrize("options", [{"method": "additive"}, {"interactions": True}])
def test_a_pairs_surface_is_what_its_columns_do_together(api, options):
    frame, truth = curved(2000)
    model = fit(api, frame[["b", "c"]], truth, **options)
    pair = effect(model, "b", "c")
    grid = pd.MultiIndex.from_product([pair["x"], pair["y"]], names=pair["columns"]).to_frame(
        index=False
    )
    rest = predict(api, model, grid).reshape(len(pair["x"]), -1) - pair["effect"]
    assert_allclose(np.diff(np.diff(rest, axis=0), axis=1), 0, atol=1e-9)
    assert pair["importance"] == pytest.approx(np.std(0.5 * frame.b * frame.c), rel=0.1)


def test_max_pairs_is_kept(api):
    frame, truth = curved(1500)
    for most in (0, 1):
        model = fit(api, frame, truth + frame.a * frame.idle, method="additive", max_pairs=most)
        assert sum(len(each["columns"]) == 2 for each in model["effects"]) == most


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_sign_makes_the_prediction_monotone(api, family):
    frame, truth = curved(1500)
    model = fit(
        api,
        frame,
        draw(family, truth + frame.a / 2, np.random.default_rng(0)),
        method="additive",
        family=family,
        signs='{"a": "+", "c": "-"}',
    )
    for name, sign in (("a", 1), ("c", -1)):
        for row in range(3):
            sweep = (
                frame.iloc[[row] * 200]
                .assign(**{name: np.linspace(-3, 3, 200)})
                .reset_index(drop=True)
            )
            assert (sign * np.diff(predict(api, model, sweep)) >= -1e-12).all()
    assert effect(model, "a")["importance"] > 0.3


def test_dates_give_a_trend_a_weekday_and_a_season(api):
    days = pd.date_range("2021-01-01", periods=1200)
    truth = (
        np.arange(1200) / 400
        + 2.0 * (days.day_of_week == 5)
        + np.cos(2 * np.pi * days.day_of_year / 365.25)
    )
    y = truth + 0.3 * np.random.default_rng(0).normal(size=1200)
    model = fit(api, pd.DataFrame({"day": days[:1100]}), y[:1100], method="auto")
    cycles = effect(model, "day")["cycles"]
    assert np.argmax(cycles["weekday"]["effect"]) == 5
    assert np.ptp(cycles["season"]["effect"]) == pytest.approx(2, abs=0.3)
    assert (
        np.abs(predict(api, model, pd.DataFrame({"day": days[1100:]})) - truth[1100:]).max() < 0.6
    )
    assert "day, by day of the week" in api.get(f"/models/{model['model_id']}/report").text


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_thousands_of_levels_are_shrunk_by_how_little_is_known_of_them(api, family):
    random = np.random.default_rng(0)
    shops, effects = random.integers(3000, size=12_000), 0.5 * random.normal(size=3000)
    frame = pd.DataFrame({"shop": [f"s{at}" for at in shops], "x": random.normal(size=12_000)})
    truth = effects[shops] + np.abs(frame.x.to_numpy()) / 2
    model = fit(api, frame, draw(family, truth, random), method="auto", family=family)
    found = predict(api, model, frame)
    # Four noisy rows a level leave 0.33 at best. Unshrunk means leave 0.5, and so does no effect.
    assert np.std((found if family == "gaussian" else np.log(found)) - truth) < 0.36
    reply = predict(api, model, pd.DataFrame({"shop": ["new"], "x": [0.0]}), explain=True)
    assert (reply["contributions"]["shop"], reply["flag_counts"]) == ([0], {"unseen_level": 1})


def test_a_straight_effect_goes_on_for_half_the_range_and_then_is_flat(api):
    frame, truth = curved(500)
    model = fit(api, frame, truth + 10 * frame.idle, method="additive")
    edge, beyond, far, further = (
        predict(api, model, frame[:5].assign(idle=x)) for x in (2.0, 3.0, 4.1, 1e9)
    )
    assert_allclose([beyond - edge, far - edge], [[10] * 5, [20] * 5], 0.05)
    assert_allclose(further, far, 1e-12)


@pytest.mark.parametrize("column", ["y", "a"])
def test_a_few_wild_rows_do_not_bend_the_rest(api, column):
    (frame, truth), (new, expected) = curved(1000), curved(1000, 1)
    frame["y"] = truth + 0.3 * np.random.default_rng(0).normal(size=1000)
    clean = np.std(predict(api, fit(api, frame, frame.y, method="auto"), new) - expected)
    frame.loc[[5, 300, 700], column] = [1e4, -3e5, 2e6]
    model = fit(api, frame, frame.y, method="auto")
    assert np.sqrt(np.mean((predict(api, model, new) - expected) ** 2)) < 1.15 * clean
    named = [each["rows"] for each in model["findings"] if each["code"] == "influential_rows"]
    assert named == ([[5, 300, 700]] if column == "y" else [])


def test_each_fold_learns_everything_from_its_own_rows(api):
    frame, truth = curved(600)
    frame["y"], frame["fold"] = (
        truth + 0.3 * np.random.default_rng(0).normal(size=600),
        np.arange(600) % 3,
    )
    options = {"target": "y", "method": "additive", "max_pairs": 1, "fold_column": "fold"}
    folds = api.cv(data=columns_of(frame), **options)["folds"]
    model = api.fit(data=columns_of(frame[frame.fold != 0]), **options)
    test = frame[frame.fold == 0]
    assert_allclose(
        folds[0]["mse"],
        np.mean((test.y - predict(api, model, test.reset_index(drop=True))) ** 2),
        0.02,
    )


@pytest.mark.parametrize(
    "data",
    [
        {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]},
        {"x": list(range(40)), "y": [3] * 40},
        {"x": [7] * 40, "z": [None] * 40, "y": np.sin(np.arange(40)).tolist()},
        {
            "x": (1e9 + np.sin(np.arange(60))).tolist(),
            "y": (1e12 + 1e3 * np.sin(np.arange(60))).tolist(),
        },
        {"x": np.sin(np.arange(60)).tolist(), "y": (np.sin(np.arange(60)) > 0).tolist()},
    ],
)
@pytest.mark.parametrize("method", ["additive", "auto"])
def test_degenerate_tables_predict_within_their_targets(api, method, data):
    model = api.fit(data=data, target="y", method=method)
    found, (low, high) = (
        np.array(api.predict(model, data=data)["predictions"]),
        (min(data["y"]), max(data["y"])),
    )
    assert low - 0.1 * (high - low) <= found.min() <= found.max() <= high + 0.1 * (high - low)
    assert api.get(f"/models/{model['model_id']}/report").status_code == 200


def test_weights_and_exposure_count(api):
    (frame, truth), random = curved(3000), np.random.default_rng(0)
    frame["years"] = random.uniform(0.1, 10, 3000)
    y = random.poisson(frame.years * np.exp(truth))
    counts = fit(api, frame, y, method="additive", family="poisson", exposure_column="years")
    rates = fit(
        api, frame, y / frame.years, method="additive", family="poisson", weight_column="years"
    )
    assert np.std(np.log(predict(api, counts, frame) / frame.years) - truth) < 0.15
    assert np.std(np.log(predict(api, rates, frame)) - truth) < 0.15


def test_it_is_an_ordinary_stored_model(api):
    frame, truth = curved(600)
    frame.loc[::9, "a"] = np.nan
    job = api.await_job(
        api.job(
            "/fit",
            as_arrow(frame.assign(y=truth)),
            media_type=ARROW,
            target="y",
            method="auto",
            name="curved",
            test_fraction=0.2,
        )
    )
    model, expected = api.get("/models/curved").json(), predict(api, "curved", frame)
    assert (job["status"], model["method"]) == ("succeeded", "additive")
    exported = api.get("/models/curved/export").json()
    assert (predict(api, api.post("/models/import", json=exported).json(), frame) == expected).all()
    exported["model"]["additive"]["values"].pop()
    assert api.post("/models/import", json=exported).json()["code"] == "invalid_model"
    inputs = [
        {
            "name": name,
            "shape": [1],
            "datatype": "BYTES" if name == "city" else "FP64",
            "data": [frame[name][1]],
        }
        for name in frame
    ]
    assert api.post("/v2/models/curved/infer", json={"inputs": inputs}).json()["outputs"][0][
        "data"
    ] == [expected[1]]
    flags = predict(api, model, frame[:1].assign(b=99.0, city="new"), explain=True)["flag_counts"]
    assert flags == {"imputed": 1, "unseen_level": 1, "out_of_range": 1}


@pytest.mark.parametrize("method", ["ols", "lasso", "auto"])
def test_intervals_widen_with_the_errors_and_lean_with_them(api, method):
    random = np.random.default_rng(0)
    x = random.uniform(1, 10, 8000)
    y = 5 * x + x * (random.exponential(size=8000) - 1)
    model = fit(api, pd.DataFrame({"x": x[:3000]}), y[:3000], method=method)
    found = pd.DataFrame(
        predict(api, model, pd.DataFrame({"x": x[3000:]}), interval=0.9),
        columns=["predictions", "lower", "upper"],
    )
    covered = (found.lower <= y[3000:]) & (y[3000:] <= found.upper)
    assert 0.88 < covered.mean() < 0.92
    assert covered.groupby(pd.qcut(found.predictions, 5)).mean().min() > 0.85
    assert (found.upper - found.predictions).mean() > 1.5 * (found.predictions - found.lower).mean()


def test_a_rare_group_far_from_the_rest_is_learned(api):
    frame, truth = curved(3000)
    frame["vip"] = np.arange(3000) % 100 == 0
    y = truth + 5000 * frame.vip + 0.3 * np.random.default_rng(0).normal(size=3000)
    assert np.std(predict(api, fit(api, frame, y, method="additive"), frame) - y) < 0.4


@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_a_long_tail_stays_in_the_mean(api, family):
    frame, truth = curved(5000)
    y = np.exp(truth / 4 + 1.7 * np.random.default_rng(1).normal(size=5000))
    found = predict(api, fit(api, frame, y, method="additive", family=family), frame)
    # Each family's own equation for the intercept.
    assert (np.mean(y / found) if family == "gamma" else y.mean() / found.mean()) == pytest.approx(
        1, rel=0.01
    )


@pytest.mark.parametrize("seed", [0, 3, 4])
def test_a_risk_that_soars_in_both_tails_is_followed_smoothly(api, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(6500, 3)), columns=["a", "b", "c"])
    truth = 0.6 * frame.a.to_numpy() ** 2 - 5
    y = draw("binomial", truth, random)
    found = logit(predict(api, fit(api, frame[:2500], y[:2500], method="auto"), frame[2500:]))
    losses = [deviance("binomial", y[2500:], eta).mean() for eta in (found, truth[2500:])]
    assert losses[0] < 1.08 * losses[1]


def test_columns_that_only_name_the_groups_get_no_curve(api):
    random, groups = np.random.default_rng(1), np.arange(1200) // 20
    a, b, levels = random.normal(size=(3, 60))[:, groups]
    frame = pd.DataFrame({"a": a, "b": b, "c": random.normal(size=1200), "g": groups})
    y = 2 * np.sin(2 * frame.c) + levels + 0.3 * random.normal(size=1200)
    first, *others = fit(api, frame, y, method="auto", group_column="g")["effects"]
    assert (first["columns"], first["importance"] > 1.3) == (["c"], True)
    assert all(each["importance"] < 0.25 for each in others)


def test_a_forecast_has_both_the_trend_and_the_weekdays(api):
    days = pd.date_range("2021-01-01", periods=1200)
    truth = 100 + 0.1 * np.arange(1200) + 20 * (days.day_of_week > 4)
    y, frame = truth + 2 * np.random.default_rng(0).normal(size=1200), pd.DataFrame({"t": days})
    model = fit(api, frame[:1020], y[:1020], method="auto", time_column="t", features="t")
    assert np.abs(predict(api, model, frame[1020:]) - truth[1020:]).max() < 2


def test_levels_far_from_the_others_are_not_taken_for_wild_rows(api):
    random = np.random.default_rng(0)
    levels, effects = random.integers(400, size=6000), np.append([40] * 4, random.normal(size=396))
    frame = pd.DataFrame({"shop": [f"s{at}" for at in levels]})
    model = fit(api, frame, effects[levels] + 0.3 * random.normal(size=6000), method="additive")
    assert_allclose(predict(api, model, frame)[levels < 4], 40, atol=0.4)


def test_amounts_that_are_mostly_zero_are_not_predicted_below_it(api):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=2000)})
    y = random.poisson(np.exp(0.5 * frame.x - 3)) * random.gamma(2, 500, 2000)
    assert predict(api, fit(api, frame, y, method="auto"), frame).min() >= 0
