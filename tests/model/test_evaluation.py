"""/evaluate: its figures against /predict's, its drift, and its comparison."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.oracles import ARROW, as_arrow
from tests.server import codes


def homes(n, seed, noise=10.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": random.lognormal(7, 0.35, n),
            "age": np.where(random.random(n) < 0.1, np.nan, random.integers(0, 80, n)),
            "tilt": random.normal(size=n),
            "pool": 1.0 * (random.random(n) < 0.03),
            "city": random.choice(["Oslo", "Bergen", "Tromsø"], n, p=[0.6, 0.3, 0.1]),
            "agent": [f"a{each}" for each in np.minimum(random.zipf(1.4, n), 10_000)],
        }
    )
    mean = 100 + 0.2 * frame.area - 0.5 * frame.age.fillna(40) + 30 * (frame.city == "Oslo")
    return frame.assign(price=mean + 2 * frame.tilt + noise * random.normal(size=n))


def csv(frame):
    return frame.to_csv(index=False)


def evaluate(api, model, frame, **options):
    return api.ask("/evaluate", csv(frame), model_id=model["model_id"], **options)


def drifted(result):
    return {name: each["change"] for name, each in result["drift"].items() if each["drifted"]}


@pytest.fixture(scope="module")
def model(api):
    return api.fit(csv(homes(2000, 0)), target="price", method="ridge")


TARGETS = {
    "gaussian": lambda price: price,
    "binomial": lambda price: np.where(price > 340, "dear", "cheap"),
    "poisson": lambda price: (price // 100).clip(0),
    "gamma": lambda price: price,
    "tweedie": lambda price: (price - 300).clip(0),
}


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ols"},
        {"method": "ols", "target_transform": "log", "covariance": "classical"},
        {"method": "additive"},
        {"method": "lasso", "weight_column": "w"},
        *({"method": "ridge", "alpha": 0.01, "family": each} for each in list(TARGETS)[1:]),
    ],
    ids=str,
)
def test_the_figures_are_those_worked_out_from_predictions(api, options):
    family = options.get("family", "gaussian")
    train, new = (
        each.drop(columns="agent").assign(price=TARGETS[family](each.price), w=1 + each.index % 3)
        for each in (homes(300, 1, 30), homes(500, 2, 30))
    )
    model = api.fit(csv(train), target="price", **options)
    found = evaluate(api, model, new)
    asked = api.predict(model, csv(new), **{} if family == "binomial" else {"interval": 0.9})
    y = 1.0 * (new.price == model["positive"]) if family == "binomial" else new.price
    pair, weights = (y, asked["predictions"]), new.w if "weight_column" in options else None
    expected = {
        "n": 500,
        "mse": metrics.mean_squared_error(*pair, sample_weight=weights),
        "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
        "r2": metrics.r2_score(*pair, sample_weight=weights),
    }
    if family == "binomial":
        expected |= {"log_loss": metrics.log_loss(*pair), "auc": metrics.roc_auc_score(*pair)}
        assert "coverage" not in found
    else:
        power = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}[family]
        expected["deviance"] = metrics.mean_tweedie_deviance(
            *pair, power=power, sample_weight=weights
        )
        inside = (asked["lower"] <= y) & (y <= asked["upper"])
        assert found["coverage"] == pytest.approx(np.average(inside, weights=weights), rel=1e-12)
    assert {key: found["metrics"][key] for key in expected} == pytest.approx(expected, rel=1e-10)
    assert found["flag_counts"] == asked["flag_counts"]


def test_the_comparison_is_paired(api, model):
    new = homes(400, 3)
    worse = api.fit(csv(homes(2000, 0)), target="price", features=["area", "city"])
    found = evaluate(api, model, new, compare_to=worse["model_id"])["comparison"]
    own, other = (
        (new.price - api.predict(each, csv(new))["predictions"]) ** 2 for each in (model, worse)
    )
    assert found["metrics"]["mse"] == pytest.approx(other.mean(), rel=1e-10)
    assert found["difference"] == pytest.approx((own - other).mean(), rel=1e-10)
    assert found["se_difference"] == pytest.approx((own - other).sem(), rel=1e-10)
    assert found["winner"] == model["model_id"]
    itself = evaluate(api, model, new, compare_to=model["model_id"])["comparison"]
    assert (itself["difference"], itself["se_difference"], itself["winner"]) == (0, 0, None)


def test_models_of_two_families_are_compared_by_squared_error(api, model):
    gamma = api.fit(csv(homes(500, 0)), target="price", family="gamma", exclude="agent")
    found = evaluate(api, model, homes(400, 3), compare_to=gamma["model_id"])
    other = found["comparison"]
    assert other["loss"] == "squared_error"
    assert other["difference"] == pytest.approx(found["metrics"]["mse"] - other["metrics"]["mse"])


def test_a_comparison_needs_one_target_and_its_values(api, model):
    other = api.fit(csv(homes(100, 0)), target="area", exclude="agent")["model_id"]
    new, own = homes(50, 1), model["model_id"]
    for frame, rival, code in [
        (new, other, "invalid_option"),
        (new.drop(columns="price"), own, "missing_column"),
        (new.assign(price=np.nan), own, "missing_value"),
    ]:
        assert api.refused("/evaluate", csv(frame), model_id=own, compare_to=rival)["code"] == code


@pytest.mark.parametrize(
    ("n_trained", "n_new"),
    [(60, 30), (60, 5000), (3000, 30), pytest.param(3000, 200_000, marks=pytest.mark.slow)],
)
def test_fresh_rows_rarely_raise_any_finding(api, n_trained, n_new):
    alarms = 0
    for seed in range(20):
        train, new = (as_arrow(dict(homes(n, 100 * n + seed))) for n in (n_trained, n_new))
        model = api.fit(
            train, media_type=ARROW, target="price", method="ridge", n_alphas=10, folds=3
        )
        alarms += bool(
            codes(api.ask("/evaluate", new, media_type=ARROW, model_id=model["model_id"]))
        )
    assert alarms <= 1


CHANGES = {
    "square metres": ("area", "values", lambda new: new.area * 0.0929),
    "wider": ("tilt", "values", lambda new: new.tilt * 10),
    "narrower": ("tilt", "values", lambda new: new.tilt / 10),
    "now common": ("pool", "values", lambda new: 1.0 * (new.index % 3 > 0)),
    "empty numbers": ("age", "gaps", lambda new: np.nan),
    "empty levels": ("city", "gaps", lambda new: ""),
    "mix": ("city", "levels", lambda new: new.city.where(new.index % 3 == 0, "Tromsø")),
    "new level": ("city", "unseen_levels", lambda new: new.city.where(new.index % 2 == 0, "Bodø")),
}


@pytest.mark.parametrize("n_rows", [30, 3000])
@pytest.mark.parametrize("case", CHANGES)
def test_a_changed_column_is_named_without_labels(api, model, case, n_rows):
    name, change, make = CHANGES[case]
    found = evaluate(api, model, homes(n_rows, 5).drop(columns="price").assign(**{name: make}))
    assert drifted(found) == {name: change}
    assert next(iter(found["drift"])) == name
    assert [each["columns"] for each in found["findings"]] == [[name]]
    assert "metrics" not in found


def test_drift_is_ordered_by_what_it_does_to_predictions(api, model):
    new = homes(3000, 6)
    changed = new.assign(tilt=new.tilt + 5, area=new.area * 1.2)
    drift = evaluate(api, model, changed)["drift"]
    assert list(drift)[:2] == ["area", "tilt"]
    assert drift["area"]["score"] < drift["tilt"]["score"]
    assert drift["tilt"]["shift"] == pytest.approx(5 * model["coefficients"]["tilt"], rel=0.02)


def test_single_precision_is_no_drift(api):
    frame = pd.DataFrame({"rate": np.resize([0.1, 0.2, 0.7], 300), "y": np.arange(300) % 7})
    model = api.fit(csv(frame), target="y")
    single = as_arrow({"rate": frame.rate.to_numpy(np.float32)})
    found = api.ask("/evaluate", single, media_type=ARROW, model_id=model["model_id"])
    assert found["drift"]["rate"]["score"] == 0


def test_a_worse_model_is_told_from_a_changed_column(api, model):
    new = homes(300, 7)
    found = evaluate(api, model, new.assign(area=new.area * 0.0929))
    assert codes(found) == ["worse_than_expected", "low_coverage", "drift"]
    assert found["findings"][0]["columns"] == ["area"]
    noisier = evaluate(api, model, homes(300, 7, noise=15))
    assert codes(noisier) == ["worse_than_expected", "low_coverage"]
    assert f"{noisier['metrics']['rmse']:.3g}" in noisier["findings"][0]["message"]


def test_a_model_with_no_profile_uses_its_means_and_shares(api, model):
    exported = api.get(f"/models/{model['model_id']}/export").json()
    for key in ("profile", "provenance", "role_readings", "weight_column"):
        del exported["model"][key]
    old = api.post("/models/import", json=exported).json()
    assert codes(evaluate(api, old, homes(3000, 8))) == []
    for name, change, make in (each for case, each in CHANGES.items() if case != "narrower"):
        assert drifted(evaluate(api, old, homes(300, 8).assign(**{name: make}))) == {name: change}


def test_a_dataset_and_a_job_give_the_same_answer(api, model):
    new = homes(140_000, 9).drop(columns="agent").assign(agent="a1")
    body, options = as_arrow(dict(new)), {"model_id": model["model_id"]}
    direct = api.ask("/evaluate", body, media_type=ARROW, **options)
    dataset = api.ask("/datasets", body, media_type=ARROW)["dataset_id"]
    streamed = api.await_job(api.job("/evaluate", dataset_id=dataset, **options))["result"]
    assert streamed["metrics"] == pytest.approx(direct["metrics"], rel=1e-12)
    assert (streamed["drift"], streamed["coverage"]) == (direct["drift"], direct["coverage"])


def test_a_matrix_is_scored_against_y(api):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = api.fit(X=X, y=X @ [1, 2] + np.sin(np.arange(40)))
    found = api.ask(
        "/evaluate", model_id=model["model_id"], X=X, y=X @ [1, 2] + np.sin(np.arange(40))
    )
    assert found["metrics"] == pytest.approx(model["metrics"]["train"], rel=1e-10)


def test_the_target_is_read_as_in_training(api):
    rows = "".join(f"{x};{x},5 kg\n" for x in range(1, 30))
    model = api.fit("x;mass\n" + rows, target="mass")
    found = api.ask("/evaluate", "x;MASS\n1000;1.000 kg\n2;\n", model_id=model["model_id"])
    assert (found["metrics"]["n"], found["metrics"]["mae"]) == (1, pytest.approx(0.5))
    assert codes(found) == ["rows_dropped"]
    refusal = api.refused("/evaluate", "x,mass\n1,2 kg\n1,3 lb\n", model_id=model["model_id"])
    assert (refusal["code"], refusal["line"]) == ("wrong_unit", 3)


def test_an_unknown_label_is_refused(api):
    model = api.fit(
        data={"x": list(range(20)), "left": ["yes", "no", "no", "yes"] * 5}, target="left"
    )
    refusal = api.refused("/evaluate", "x,left\n1,TRUE\n2,\n3,maybe\n", model_id=model["model_id"])
    assert (refusal["code"], refusal["line"]) == ("third_label", 4)


def test_a_row_of_totals_is_refused(api, model):
    new = homes(50, 4)
    new.loc[50] = new.sum(numeric_only=True).to_dict() | {"city": "Total"}
    assert api.refused("/evaluate", csv(new), model_id=model["model_id"])["code"] == "totals_row"


def test_a_rescaled_column_of_mostly_zeros_is_named(api):
    def table(seed, scale):
        x, noise, chance = np.random.default_rng(seed).random((3, 1500))
        porch = x * (chance < 0.04)
        return {"porch": (scale * porch).tolist(), "x": x.tolist(), "y": (porch + noise).tolist()}

    model = api.fit(data=table(0, 1), target="y")
    found = api.ask("/evaluate", model_id=model["model_id"], data=table(1, 144))
    assert [name for name, each in found["drift"].items() if each["drifted"]] == ["porch"]
    one_cell = table(1, 1)
    one_cell["porch"][7] = 5000
    (worse,) = api.ask("/evaluate", model_id=model["model_id"], data=one_cell)["findings"]
    assert (worse["code"], worse["columns"]) == ("worse_than_expected", ["porch"])


@pytest.mark.parametrize("scale", [200, 365, 1000, 1e130])
def test_errors_that_overflow_still_name_the_column(api, scale):
    x = np.random.default_rng(0).random(300)
    data = {"x": x.tolist(), "y": np.round(np.exp(1 + x)).tolist()}
    ids = [
        api.fit(data=data, target="y", family=each)["model_id"] for each in ("poisson", "gaussian")
    ]
    for own, other in (ids, ids[::-1]):
        later = data | {"x": (scale * x).tolist()}
        found = api.ask("/evaluate", model_id=own, compare_to=other, data=later)
        assert found["drift"]["x"]["drifted"]
        assert found["findings"][0]["code"] == "worse_than_expected"
        assert found["findings"][0]["columns"] == ["x"]
