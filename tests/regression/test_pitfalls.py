"""Small inputs that other tools get wrong."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from tests.oracles import slopes
from tests.server import codes, problem

i = np.arange(6.0)
u, v = np.array([1.0, 1, -1, -1]), np.array([1.0, -1, 1, -1])
LEVELS_Y = [10, 10, 20, 20, 60, 60]


def columns(*vectors):
    return np.column_stack(vectors)


def test_units_do_not_decide_the_rank(api):
    d = np.array([0, 1, 0, 1, 1, 0])
    model = api.fit(X=columns(1.7e9 + 2592000 * i, d), y=i + 5 * d)
    assert slopes(model) == approx([1 / 2592000, 5], rel=1e-12, abs=0)


def test_large_offset(api):
    model = api.fit(X=columns(1.7e12 + 1000 * i), y=3 + 2 * i)
    assert slopes(model) == approx([0.002], rel=1e-12, abs=0)


@pytest.mark.parametrize("options", [{}, {"method": "ridge", "alpha": 1e-12}])
def test_rounding_noise_is_not_a_feature(api, options):
    odd = np.array([0, 1, 0, 0, 1, 0])
    model = api.fit(X=columns(i, np.where(odd, 0.1 + 0.2, 0.3)), y=2 * i + odd, **options)
    assert [f["columns"] for f in model["findings"] if f["code"] == "constant_column"] == [["x2"]]
    assert api.predict(model, X=[[2, 0.31]])["predictions"] == approx([13 / 3])


def test_a_tiny_column_is_real(api):
    assert slopes(api.fit(X=columns(1e-18 * i), y=i)) == approx([1e18])


@pytest.mark.parametrize("options", [{}, {"method": "ridge", "alpha": 0}])
def test_dependent_up_to_rounding(api, options):
    a = np.array([0.1, 0.2, 0.4, 0.7, 0.9])
    model = api.fit(X=columns(a, a + 1000), y=[1, 3, 2, 5, 4], **options)
    assert slopes(model) == approx([1.880531] * 2)
    assert "collinear_columns" in codes(model)


def test_lasso_does_not_stop_early(api):
    options = {"X": columns(u, u + 0.01 * v), "method": "lasso", "standardize": False}
    assert slopes(api.fit(y=v, alpha=1e-4, **options)) == approx([-97.9999, 98], rel=1e-9)
    assert slopes(api.fit(y=u + 0.01 * v, alpha=1e-3, **options)) == approx([0, 0.9990001])


def test_no_absolute_tolerance(api):
    model = api.fit(X=columns(u, v), y=3e-5 * u, method="lasso", alpha=1e-5)
    assert slopes(model) == approx([2e-5, 0], rel=1e-12, abs=0)


def test_the_intercept_is_not_penalized(api):
    model = api.fit(
        X=[[-1], [0], [1]], y=[98, 100, 102], method="ridge", alpha=1, standardize=False
    )
    assert (model["intercept"], *slopes(model)) == approx((100, 0.8))


def test_no_centring_without_an_intercept(api):
    model = api.fit(X=[[1], [2], [3]], y=[2, 4, 6], fit_intercept=False)
    assert api.predict(model, X=[[0], [1], [2], [3]])["predictions"] == [0, 2, 4, 6]


@pytest.mark.parametrize("method", ["ols", "ridge", "lasso", "auto"])
def test_constant_target(api, method):
    model = api.fit(X=[[1], [2], [4]], y=[5, 5, 5], method=method)
    assert (model["intercept"], *slopes(model), model["metrics"]["train"]["r2"]) == (5, 0, None)
    assert api.cv(X=columns(np.arange(9)), y=[0] * 8 + [1], folds=3, method=method)["model"]


def test_weights_reach_every_stage(api):
    table = {"X": [[-1], [1], [1000]], "y": [-1, 1, 0], "method": "ridge", "alpha": 1}
    assert api.predict(api.fit(weights=[1, 1, 0], **table), X=[[1]])["predictions"] == approx([0.5])
    assert api.refused("/fit", weights=[1, -1, 1], **table)["row"] == 1
    assert api.refused("/fit", weights=[0, 0, 0], **table)["code"] == "too_few_rows"


def test_scaling_comes_after_the_split(api):
    result = api.cv(
        X=[[-1], [1], [9]], y=[-1, 1, 9], method="lasso", alphas=[0.25], fold_ids=[0, 1, 2]
    )
    assert result["folds"][2] == approx({"n_train": 2, "n_test": 1, "mse": 5.0625})


@pytest.mark.parametrize("standardize", [True, False])
def test_the_grid_follows_the_data(api, standardize):
    x = np.arange(10)
    model = api.fit(X=columns(0.001 * x), y=x, method="ridge", standardize=standardize)
    assert slopes(model) == approx([1000], rel=0.01)


def test_columns_are_matched_by_name(api):
    model = api.fit(data={"a": [0, 1, 0, 2], "b": [0, 0, 1, 3], "y": [0, 1, 10, 32]}, target="y")
    assert api.predict(model, data=[{"b": 2, "extra": [1], "a": 1}])["predictions"] == approx([21])
    assert api.refused("/predict", model_id=model["model_id"], data=[{"a": 1}])["column"] == "b"


@pytest.mark.parametrize(
    ("row", "status"),
    [("[NaN]", 400), ("[1e999]", 422), ("[true]", 422), ('["1"]', 422), ("[1,2]", 422)],
)
@pytest.mark.parametrize("before", [1, 90_000])
def test_bad_json_names_the_row(api, row, status, before):
    body = f'{{"X": [{"[0.5]," * before}{row},[3]], "y": [{"1," * before}2,3]}}'
    assert problem(api.send_table("/fit", body, "application/json"), status)["row"] == before


def test_a_misspelt_option_gets_the_nearest_name(api):
    assert "'alpha'" in api.refused("/fit", X=[[1], [2]], y=[1, 2], alpah=0)["detail"]
    assert "'target'" in api.refused("/fit", "x,y\n1,2\n", taget="y")["detail"]


def test_types_come_from_all_rows(api):
    records = [{"x": 1, "y": 1}] * 100 + [{"x": 2.75, "y": 2, "late": 4}]
    model = api.fit(data=records, target="y")
    assert model["normalization"]["mean"]["x"] == approx(102.75 / 101)
    assert model["feature_names"] == ["x", "late"]


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"method": "ridge", "alpha": 1}])
def test_an_unseen_level_gets_the_average_effect(api, options):
    model = api.fit(data={"g": list("aabbcc"), "y": LEVELS_Y}, target="y", **options)
    reply = api.predict(model, data=[{"g": "z"}])
    assert reply["predictions"] == approx([30])
    assert reply["flags"] == [{"row": 0, "column": "g", "code": "unseen_level"}]


def test_a_level_may_change_spelling(api):
    model = api.fit(data={"g": [1, 1, 2, 2, 3, 3], "y": LEVELS_Y}, target="y", categorical=["g"])
    replies = [api.predict(model, data=[{"g": g}]) for g in ("3", 3.0, 3)]
    replies += [api.predict(model, text) for text in ("g\n3\n", "g\n3.0\n")] + [
        api.predict(model, X=[[3]])
    ]
    assert [(*reply["predictions"], reply["flags"]) for reply in replies] == [(approx(60), [])] * 6


@pytest.mark.parametrize("levels", [["NA", "EU", ""], ["007", "07", "7"], ["None", "null", ""]])
def test_text_is_not_rewritten(api, levels):
    rows = "".join(
        f"{level},{y}\n" for level, y in zip(np.repeat(levels, 2), LEVELS_Y, strict=True)
    )
    model = api.fit("g,y\n" + rows, target="y")
    for level, y in zip(levels, LEVELS_Y[::2], strict=True):
        reply = api.predict(model, f"g,other\n{level},1\n")
        assert (reply["predictions"], reply["flags"]) == (approx([y]), [])


def test_missing_values_do_not_shift_the_output(api):
    model = api.fit(X=columns(i), y=1 + 2 * i, feature_names=["x"])
    for table in ({"X": [[1], [None], [3]]}, {"file": "x\n1\n\n3\n"}, {"file": 'x\n1\n""\n3\n\n'}):
        reply = api.predict(model, **table)
        assert reply["predictions"] == approx([3, 6, 7])
        assert reply["flags"] == [{"row": 1, "column": "x", "code": "imputed"}]


def test_a_broken_shape_is_refused(api):
    assert api.refused("/fit", "x,y\n1,2\n\n3\n4,5\n", target="y")["line"] == 4
    assert api.refused("/fit", "x,y,y\n1,2,3\n", target="y")["column"] == "y"


def test_one_word_among_numbers(api):
    text = "x,y\n" + "".join(f"{n},{n}\n" for n in range(200)) + "12o5,3\n"
    refusal = api.refused("/fit", text, target="y")
    assert (refusal["row"], refusal["line"], refusal["column"]) == (200, 202, "x")
