"""Flags, reply formats, intervals, contributions and inference."""

import csv
import io
import re

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from tests.oracles import ARROW, as_arrow, columns_of, messy, problem, slopes


def test_a_model_predicts_with_its_training_statistics(api):
    X, y = problem(50, 3)
    model = api.fit(X=X * 3 + 7, y=y, method="ridge", alpha=0.5)
    mean, std = (np.array(list(model["normalization"][key].values())) for key in ("mean", "std"))
    assert_allclose([mean, std], [X.mean(axis=0) * 3 + 7, X.std(axis=0) * 3])
    standardized, new = model["standardized"], X[:9] + 10
    predictions = api.predict(model, X=new)["predictions"]
    assert_allclose(
        predictions, standardized["intercept"] + (new - mean) / std @ slopes(standardized)
    )
    assert_allclose(predictions, model["intercept"] + new @ slopes(model))
    assert api.predict(model, X=new[4:5])["predictions"] == predictions[4:5]


def test_flags_are_capped_and_counted_and_strict_refuses(api):
    model = api.fit(X=[[1], [2], [3]], y=[1, 2, 4])
    reply = api.predict(model, X=[[2], [4.5]] + [[300]] * 1500 + [[None]])
    assert (len(reply["flags"]), reply["flag_counts"]) == (
        1000,
        {"imputed": 1, "out_of_range": 1500},
    )
    refusal = api.refused("/predict", "x1\n2\n300\n", model_id=model["model_id"], strict=True)
    assert (refusal["code"], refusal["row"], refusal["line"]) == ("out_of_range", 1, 3)


def test_stored_types_are_never_guessed_again(api):
    model = api.fit("when,y\n13/01/2024,1\n02/03/2024,2\n", target="y")
    assert api.predict(model, "when\n02/03/2024\n")["predictions"] == pytest.approx([2])
    for cell in ("03/25/2024", "45000", "soon"):
        assert (
            api.refused("/predict", f"when\n{cell}\n", model_id=model["model_id"])["code"]
            == "not_a_date"
        )


def test_csv_and_arrow_replies_match_json_and_hold_no_formula(api):
    X, y = problem(70_000, 2)
    table = as_arrow({"=cmd()": X[:, 0], '",@x': X[:, 1], "y": y})
    model = api.fit(table, media_type=ARROW, target="y")
    options = {"model_id": model["model_id"], "interval": 0.9, "explain": True}
    expected = api.ask("/predict", table, media_type=ARROW, **options)
    as_csv, as_stream = (
        api.send_table("/predict", table, ARROW, {"accept": each}, **options)
        for each in ("text/csv", ARROW)
    )
    assert not any(cell[0] in "=+-@" for cell in next(csv.reader(io.StringIO(as_csv.text))))
    frames = (
        pyarrow.csv.read_csv(io.BytesIO(as_csv.content)).to_pandas(),
        pa.ipc.open_stream(as_stream.content).read_pandas(),
    )
    for frame in frames:
        assert frame.prediction.tolist() == expected["predictions"]
        assert frame.upper.tolist() == expected["upper"]
        assert frame["contribution:=cmd()"].tolist() == expected["contributions"]["=cmd()"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"degree": 0},
        {"degree": 2, "interactions": True, "method": "lasso"},
    ],
)
def test_contributions_sum_to_the_prediction(api, options):
    frame = messy(200)
    model = api.fit(data=columns_of(frame), target="y", **options)
    frame.loc[0, "city"] = "new"
    reply = api.predict(model, data=columns_of(frame), explain=True)
    assert list(reply["contributions"]) == ["u", "v", "city", "w"]
    # An unseen level has the average effect, apart from its share in the crosses that it lacks.
    assert (reply["contributions"]["city"][0] == 0) != ("interactions" in options)
    assert_allclose(
        reply["baseline"] + np.sum(list(reply["contributions"].values()), axis=0),
        reply["predictions"],
    )


def our_name(patsy_name):
    name = re.sub(r"\[(?:T\.)?(\w+)\]", r"=\1", patsy_name)
    return {"Intercept": "intercept", "I(u ** 2)": "u^2", "np.log(v)": "log(v)"}.get(name, name)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ u + v + city + w", {}),
        ("y ~ 0 + u + v + city + w", {"fit_intercept": False}),
        (
            "y ~ u + I(u**2) + np.log(v) + city + w",
            {"feature_maps": {"u": {"kind": "polynomial", "degree": 2}, "v": {"kind": "log"}}},
        ),
    ],
)
def test_least_squares_inference_agrees_with_statsmodels(api, formula, options):
    frame = messy(150, gaps=0).dropna()
    theirs, model = (
        smf.ols(formula, frame).fit(),
        api.fit(data=columns_of(frame), target="y", **options),
    )
    ours = {name: list(term.values()) for name, term in model["inference"]["terms"].items()}
    table = np.column_stack([theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()])
    names = [our_name(name) for name in theirs.params.index]
    assert {name for name, term in ours.items() if term[0]} == set(names)
    assert_allclose([ours[name] for name in names], table, rtol=1e-8)
    reply, expected = (
        api.predict(model, data=columns_of(frame), interval=0.9),
        theirs.get_prediction(frame).summary_frame(0.1),
    )
    assert_allclose(
        [reply["lower"], reply["upper"]], [expected.obs_ci_lower, expected.obs_ci_upper], rtol=1e-8
    )


@pytest.mark.parametrize(
    "options",
    [{"method": method} for method in ("ols", "ridge", "lasso", "elastic_net", "auto")]
    + [{"method": "ridge", "alpha": 0.3, "test_fraction": 0.3}],
)
def test_intervals_cover_fresh_rows(api, options):
    covered = []
    for seed in range(12):
        X, y = problem(1300, 12, 0.5, seed)
        reply = api.predict(api.fit(X=X[:300], y=y[:300], **options), X=X[300:], interval=0.9)
        covered.append((reply["lower"] <= y[300:]) & (y[300:] <= reply["upper"]))
    print(f"{options}: coverage {np.mean(covered):.3f}")
    assert 0.88 <= np.mean(covered) <= 0.92


def test_a_penalized_fit_has_no_p_values_and_needs_held_out_rows_for_intervals(api):
    X, y = problem(30, 2)
    model = api.fit(X=X, y=y, method="lasso", alpha=0.1)
    assert model["inference"] is None
    assert (
        "test_fraction"
        in api.refused("/predict", X=X, model_id=model["model_id"], interval=0.9)["detail"]
    )
    few = api.fit(X=X, y=y, method="lasso")["model_id"]
    assert api.refused("/predict", X=X, model_id=few, interval=0.99)["code"] == "no_intervals"


@pytest.mark.parametrize(
    ("step", "options"),
    [
        (PolynomialFeatures(3), {"degree": 3, "interactions": True}),
        (PolynomialFeatures(2, interaction_only=True), {"interactions": True}),
        (
            SplineTransformer(6, extrapolation="linear"),
            {"feature_maps": {x: {"kind": "spline", "knots": 6} for x in ("x1", "x2")}},
        ),
    ],
)
def test_feature_maps_agree_with_scikit_learn(api, step, options):
    X, y = problem(200, 2)
    model, pipeline = (
        api.fit(X=X + 2, y=np.sin(y), **options),
        make_pipeline(step, LinearRegression()).fit(X + 2, np.sin(y)),
    )
    assert_allclose(
        api.predict(model, X=2 * X + 2)["predictions"], pipeline.predict(2 * X + 2), atol=1e-8
    )
    if "interactions" in options:
        names = [name.replace(" ", "*") for name in step.get_feature_names_out(["x1", "x2"])[1:]]
        assert model["coefficients"] == pytest.approx(
            dict(zip(names, pipeline[-1].coef_[1:], strict=True))
        )


def test_a_cyclic_map_wraps_and_a_log_needs_positives(api):
    hour = np.arange(48.0)
    model = api.fit(
        X=hour[:, None],
        y=np.cos(hour * np.pi / 12),
        feature_maps={"x1": {"kind": "cyclic", "period": 24}},
    )
    assert model["coefficients"] == pytest.approx({"sin(x1)": 0, "cos(x1)": 1})
    assert (
        api.refused("/fit", X=[[1], [0], [2]], y=[1, 2, 3], feature_maps={"x1": {"kind": "log"}})[
            "row"
        ]
        == 1
    )
