"""Tables in parts, and requests whose streamed answers must equal those from memory."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.oracles import PARQUET, messy, slopes

N = 24_000
random = np.random.default_rng(1)
FRAME = messy(N).assign(
    weight=random.integers(0, 3, N),
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, N), "D"),
    shop=random.integers(0, 40, N),
)
OUTCOMES = FRAME.assign(
    left=np.where(FRAME.y + random.normal(size=N) > 5, "yes", "no"),
    claims=random.poisson(np.exp(FRAME.y / 4 - 1)),
    price=np.exp(FRAME.y / 4),
    years=random.uniform(0.5, 2, N),
).drop(columns="y")
FRAME.loc[::97, "y"] = np.nan
FRAME.loc[N - 2, "city"] = "last"
REQUESTS = {
    "least squares": ("/fit", {"test_fraction": 0.2, "weight_column": "weight", "degree": 3}),
    "auto": (
        "/cv",
        {
            "n_alphas": 12,
            "weight_column": "weight",
            "categorical": ["shop"],
            "method": "elastic_net",
        },
    ),
    "time": (
        "/cv",
        {"method": "ridge", "time_column": "day", "test_from": "2024-10-01", "n_alphas": 12},
    ),
    "groups": ("/cv", {"method": "ols", "group_column": "shop", "test_fraction": 0.1}),
    "own folds": ("/cv", {"method": "ridge", "fold_column": "shop", "alphas": [1, 0.1]}),
    "maps": (
        "/cv",
        {"method": "ridge", "feature_maps": {"u": {"kind": "spline"}}, "folds": 3, "n_alphas": 12},
    ),
}


def write_parts(folder, frame=FRAME, cuts=(0, 5, 9000, 9001, 17_000, N)):
    folder.mkdir()
    for at in range(len(cuts) - 1):
        frame[cuts[at] : cuts[at + 1]].to_parquet(
            folder / f"part-{at:03}.parquet", row_group_size=2500, index=False
        )
    (folder / "_SUCCESS").touch()
    return str(folder)


def assert_same(api, name, dataset_id):
    route, options = REQUESTS[name]
    options = {"target": "y", **options}
    form = {
        key: str(value).replace("'", '"') if isinstance(value, dict) else value
        for key, value in options.items()
    }
    streamed, in_memory = (
        api.ask(route, dataset_id=dataset_id, **options),
        api.ask(route, FRAME.to_parquet(), media_type=PARQUET, **form),
    )
    if route == "/cv":
        assert_allclose(
            streamed["curves"][0]["mean_mse"], in_memory["curves"][0]["mean_mse"], rtol=1e-9
        )
        streamed, in_memory = streamed["model"], in_memory["model"]
    assert_allclose(slopes(streamed), slopes(in_memory), rtol=1e-9, atol=1e-13)
    for side, scores in in_memory["metrics"].items():
        assert streamed["metrics"][side] == (scores and pytest.approx(scores, rel=1e-9))
    rows = FRAME[:50].to_parquet()
    upper = [
        api.predict(model, rows, media_type=PARQUET, interval=0.9)["upper"]
        for model in (streamed, in_memory)
    ]
    assert_allclose(*upper, rtol=1e-9)


FAMILY_REQUESTS = {
    "logistic": {
        "target": "left",
        "method": "lasso",
        "n_alphas": 8,
        "folds": 3,
        "test_fraction": 0.2,
    },
    "clustered counts": {
        "target": "claims",
        "family": "poisson",
        "exposure_column": "years",
        "group_column": "shop",
    },
    "amounts over time": {
        "target": "price",
        "family": "gamma",
        "time_column": "day",
        "weight_column": "weight",
    },
    "robust": {"target": "price", "interactions": True},
    "additive": {
        "target": "price",
        "method": "auto",
        "features": ["u", "v", "city", "day"],
        "folds": 3,
    },
    "log": {"target": "price", "target_transform": "log", "method": "ridge", "n_alphas": 8},
}


def assert_same_family(api, name, dataset_id):
    options = {"features": ["u", "v", "city", "w"], **FAMILY_REQUESTS[name]}
    streamed = api.fit(dataset_id=dataset_id, **options)
    in_memory = api.fit(OUTCOMES.to_parquet(), media_type=PARQUET, **options)
    assert_allclose(slopes(streamed), slopes(in_memory), rtol=1e-8, atol=1e-12)
    for side, scores in in_memory["metrics"].items():
        assert streamed["metrics"][side] == (scores and pytest.approx(scores, rel=1e-8))
    if in_memory["cv"]:
        assert_allclose(streamed["cv"]["mean_deviance"], in_memory["cv"]["mean_deviance"], 1e-8)
    else:
        assert in_memory["inference"]["covariance"] != "classical"
        for term, found in in_memory["inference"]["terms"].items():
            error = found["std_error"] and pytest.approx(found["std_error"], rel=1e-8)
            assert streamed["inference"]["terms"][term]["std_error"] == error
