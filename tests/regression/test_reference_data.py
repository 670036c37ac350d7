"""Published answers, through HTTP."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.oracles import columns_of, slopes
from tests.server import codes

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"] + [
    f"Wampler{n}" for n in range(1, 6)
]
TABLES = {
    "Hitters": "Salary",
    "Auto": "mpg",
    "penguins": "body_mass_g",
    "bike_day": "cnt",
    "winequality-red": "quality",
    "gasoline": "octane",
}


def digits(found, certified):
    certified = np.array(certified, dtype=float)
    errors = np.abs(np.array(found) - certified) / np.where(certified, np.abs(certified), 1)
    return -np.log10(errors.max() + 1e-17)


@pytest.mark.parametrize("name", NIST)
def test_nist(api, reference, name):
    certified = json.loads((reference / "nist/certified.json").read_text())[name]
    intercept, file = certified["intercept"], (reference / f"nist/{name}.csv").read_bytes()
    model = api.fit(file, target="y", degree=certified["degree"] or 1, fit_intercept=intercept)
    errors = [term["std_error"] for term in model["inference"]["terms"].values()]
    assert digits([*[model["intercept"]] * intercept, *slopes(model)], certified["estimates"]) >= 12
    assert digits(errors, certified["std_errors"]) >= 9
    assert digits([model["metrics"]["train"]["r2"]], [certified["r2"]]) >= 9


def test_prostate_least_squares_table(api, reference):
    published = json.loads((reference / "prostate_published.json").read_text())
    frame, names = pd.read_csv(reference / "prostate.csv"), published["terms"][1:]
    frame[names] = (frame[names] - frame[names].mean()) / frame[names].std()
    train, test = frame[frame.train == "T"], frame[frame.train == "F"]
    model = api.fit(train.to_csv(), target="lpsa", features=names)
    found = np.round([model["intercept"], *slopes(model)], 3)
    assert found.tolist() == published["table_3_3"]["ls"]["coefficients"]
    scores = [round(term["t"], 2) for term in model["inference"]["terms"].values()]
    assert scores == published["table_3_2"]["z_scores"]
    assert (
        round(((api.predict(model, test.to_csv())["predictions"] - test.lpsa) ** 2).mean(), 3)
        == 0.521
    )


def test_diabetes_lasso_entry_order(api, reference):
    published = json.loads((reference / "diabetes_published.json").read_text())
    result = api.cv(
        (reference / "diabetes.csv").read_bytes(),
        target="y",
        method="lasso",
        n_alphas=1000,
        include_path=True,
    )
    path = result["curves"][0]["path"]
    assert sorted(path, key=lambda name: np.flatnonzero(path[name])[0]) == published["entry_order"]


@pytest.mark.parametrize(
    ("path", "target"),
    [("diabetes", "y"), ("prostate", "lpsa")]
    + [(f"tables/{name}", target) for name, target in TABLES.items()]
    + [(f"nist/{name}", "y") for name in NIST],
)
def test_every_table_fits_as_it_stands_and_predicts_itself(api, reference, path, target):
    file = (reference / f"{path}.csv").read_bytes()
    for model in (api.fit(file, target=target), api.cv(file, target=target)["model"]):
        assert len(api.predict(model, file)["predictions"]) == len(file.strip().splitlines()) - 1


def test_the_bike_counts_leak(api, reference):
    file = (reference / "tables/bike_day.csv").read_bytes()
    for method in ("ols", "lasso", "ridge"):
        leak = api.fit(file, target="cnt", method=method)["findings"][0]
        assert (leak["code"], leak["columns"]) == ("target_leak", ["casual", "registered"])
    assert "target_leak" not in codes(api.fit(file, target="cnt", exclude=["casual", "registered"]))


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.slow
def test_held_out_error_matches_a_hand_built_pipeline(api, reference, name):
    target, separator = TABLES[name], ";" if name.startswith("wine") else ","
    frame = pd.read_csv(reference / f"tables/{name}.csv", sep=separator, na_values="?").dropna(
        subset=target
    )
    frame = frame.drop(columns=["casual", "registered"], errors="ignore")
    by_hand = frame.drop(columns=[target, "Unnamed: 0", "name", "dteday"], errors="ignore")
    pipeline = make_pipeline(
        make_column_transformer(
            (
                make_pipeline(SimpleImputer(), StandardScaler()),
                make_column_selector(dtype_include="number"),
            ),
            remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        ),
        RidgeCV(np.geomspace(1e-4, 1e4, 60)),
    )
    errors = []
    for seed in range(8):
        test = np.random.default_rng(seed).permutation(len(frame)) < len(frame) / 4
        model = api.cv(data=columns_of(frame[~test]), target=target)["model"]
        ours = api.predict(model, data=columns_of(frame[test]))["predictions"]
        theirs = pipeline.fit(by_hand[~test], frame[target][~test]).predict(by_hand[test])
        errors.append(
            [np.sqrt(np.mean((frame[target][test] - each) ** 2)) for each in (ours, theirs)]
        )
    ours, theirs = np.mean(errors, axis=0)
    print(f"{name}: RMSE {ours / theirs:.3f} of the pipeline's")
    assert ours <= 1.03 * theirs
