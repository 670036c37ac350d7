"""Bad input gets a short problem that names the cause, and stores nothing."""

import numpy as np
import pytest

from tests.server import problem

TABLE = {"X": [[1, 5], [2, 3], [3, 9], [4, 1]], "y": [1, 2, 4, 3]}


@pytest.mark.parametrize(
    ("route", "options", "mentions"),
    [
        ("/fit", {"alpha": 1}, "`alpha`"),
        ("/fit", {"method": "auto", "alpha": 1}, "`alpha`"),
        ("/fit", {"method": "ridge", "alpha": -1}, "`alpha`"),
        ("/fit", {"method": "ridge", "alpha": True}, "`alpha`"),
        ("/fit", {"method": "lasso", "l1_ratio": 0.5}, "`l1_ratio`"),
        ("/fit", {"y": [1, 2]}, "`y`"),
        ("/fit", {"y": None}, "`y`"),
        ("/fit", {"X": []}, "`X`"),
        ("/fit", {"data": {"a": [1]}}, "one table"),
        ("/fit", {"weights": [1]}, "`weights`"),
        ("/fit", {"feature_names": ["a", "a"]}, "'a'"),
        ("/fit", {"feature_names": ["a"]}, "feature names"),
        ("/fit", {"features": ["x3"]}, "'x3'"),
        ("/fit", {"features": ["y"]}, "target"),
        ("/fit", {"exclude": ["x1", "x2"]}, "no column"),
        ("/fit", {"test_fraction": 0.9}, "2 training rows"),
        ("/fit", {"test_from": 2}, "`time_column`"),
        ("/fit", {"signs": {"x1": "+"}, "degree": 2}, "`signs`"),
        ("/fit", {"feature_names": ["a", "a^2"], "degree": 2}, "'a^2'"),
        ("/fit", {"name": "a/b"}, "`name`"),
        ("/cv", {"alpha": 1}, "'alphas'"),
        ("/cv", {"folds": 5}, "5 folds"),
        ("/cv", {"folds": 10**9}, "`folds`"),
        ("/cv", {"n_alphas": 10**9}, "`n_alphas`"),
        ("/cv", {"fold_ids": [1, 1, 1, 1]}, "2 folds"),
        ("/learning-curve", {"sizes": [50]}, "`sizes`"),
    ],
)
def test_wrong_content(api, route, options, mentions):
    before = api.get("/models").json()["total"]
    assert mentions in api.refused(route, **TABLE | options)["detail"]
    assert api.get("/models").json()["total"] == before


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"\xff\xfe\x00", 400),
        (b'{"X": [[1]', 400),
        (b"[1]", 422),
        (b'{"X":' + b"[" * 10**5, 400),
    ],
    ids=["empty", "binary", "cut short", "no object", "nested"],
)
def test_what_is_not_a_json_request(api, body, status):
    api.refused("/fit", body, status, media_type="application/json")


def test_the_input_is_never_echoed(api):
    for options in ({"method": "SECRET" * 1000}, {"X": [["SECRET"]]}, {"weights": ["SECRET"] * 4}):
        assert "SECRET" not in str(api.refused("/fit", **TABLE | options))


def test_other_statuses(api):
    assert (
        "text/csv"
        in api.refused("/fit", b"x,y", 415, media_type="application/x-www-form-urlencoded")[
            "detail"
        ]
    )
    api.refused("/fit", b"x,y", 415, headers={"content-encoding": "br"})
    api.refused("/fit", b"not gzip", 400, headers={"content-encoding": "gzip"})
    api.refused("/fit", b"--x\r\nbroken", 400, media_type="multipart/form-data; boundary=x")
    api.refused("/predict", status=404, model_id="nothing", X=[[1]])
    problem(api.get("/nowhere"), 404)
    problem(api.get("/fit"), 405)
    problem(api.get("/models?limit=0"), 422)


def test_sizes_past_the_limits(api):
    X = np.random.default_rng(0).normal(size=(5, 300))
    assert (
        api.refused("/fit", status=413, X=X, y=X[:, 0], degree=30, interactions=True)["code"]
        == "too_many_terms"
    )
    assert api.refused("/fit", status=413, X=[[0] * 100_001], y=[1])["code"] == "too_many_columns"


def test_fifty_thousand_columns_are_real_use(api):
    X = np.random.default_rng(0).integers(0, 3, (12, 50_000))
    model = api.fit(X=X, y=X[:, 7] * 1.0, method="lasso", alpha=0.01)
    assert len(api.predict(model, X=X)["predictions"]) == 12
