"""Every format, and every way that people save a file, gives the clean file's result."""

import gzip

import numpy as np
import pandas as pd
import pytest

from tests.oracles import ARROW, as_arrow, columns_of
from tests.saved_files import FILES, FRAME, saved
from tests.server import codes


@pytest.fixture(scope="module")
def clean(api):
    model = api.fit(saved(), target="price")
    return model, api.predict(model, saved())


def assert_same(model, clean):
    lowered = {name.lower(): value for name, value in model["coefficients"].items()}
    assert lowered == pytest.approx(
        {name.lower(): value for name, value in clean["coefficients"].items()}, rel=1e-12
    )


def predicted(api, model, name, **table):
    if name != "quoted decimal commas":
        return api.predict(model, **table)
    # Alone in a comma-separated file, 4.108 would be near four. Other rows may not change that.
    assert (
        api.refused("/predict", model_id=model["model_id"], **table)["code"] == "ambiguous_number"
    )
    return api.predict(model, decimal=",", **table)


def test_the_model_says_how_each_column_was_read(clean):
    model = clean[0]
    assert [column["type"] for column in model["columns"].values()] == [
        "number",
        "number",
        "category",
        "boolean",
        "date",
    ]
    assert model["columns"]["city"]["levels"] == ["Oslo, NO", "São Paulo", "Århus", None]
    assert model["coefficients"][model["columns"]["city"]["reference"]] == 0
    assert list(model["coefficients"])[:3] == ["area", "area=(missing)", "rooms"]
    assert model["normalization"]["mean"]["area"] == pytest.approx(FRAME.area.mean())
    assert "collinear_columns" not in codes(model)


@pytest.mark.parametrize("name", FILES)
def test_at_fit_and_at_prediction(api, clean, name):
    file, media_type = FILES[name]
    model = api.fit(file, media_type=media_type, target="price")
    assert_same(model, clean[0])
    assert predicted(api, clean[0], name, file=file, media_type=media_type) == clean[1]
    assert api.predict(model, saved())["predictions"] == pytest.approx(clean[1]["predictions"])


@pytest.mark.parametrize("name", FILES)
def test_as_a_form_and_as_a_dataset(api, clean, name):
    form = {"files": {"file": ("table", FILES[name][0])}}
    assert_same(api.post("/fit", data={"target": "price"}, **form).json(), clean[0])
    dataset_id = api.post("/datasets", **form).json()["dataset_id"]
    assert_same(api.fit(dataset_id=dataset_id, target="price"), clean[0])
    assert predicted(api, clean[0], name, dataset_id=dataset_id) == clean[1]


def test_json_and_gzip(api, clean):
    columns = columns_of(FRAME.astype({"sold": str}))
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for data in (columns, records):
        assert_same(api.fit(data=data, target="price"), clean[0])
    packed = gzip.compress(saved().encode())
    assert_same(api.fit(packed, headers={"content-encoding": "gzip"}, target="price"), clean[0])
    assert_same(
        api.post("/fit?target=price", files={"file": ("t.csv.gz", packed)}).json(), clean[0]
    )


def test_one_column_of_decimal_commas_is_not_two_columns(api):
    model = api.fit(data={"x": [1, 2, 3], "y": [2, 4, 6]}, target="y")
    assert api.predict(model, "x\n1,5\n2,5\n")["predictions"] == pytest.approx([3, 5])
    assert api.refused("/fit", "x,y\n1,5,10\n2,5,20\n3,5,30\n", target="y")["line"] == 2
    assert api.refused("/fit", "x\ty\n900\t1\n1.000\t2\n", target="y")["code"] == "ambiguous_number"


@pytest.mark.parametrize(
    "text",
    [
        ",x\n0,1\n1,2\n",
        "Report,Sales\nAuthor,Bob\n\nx,y\n1,2\n3,4\n",
        "Date,2024,\n,,\nx,z,y\n1,2,3\n4,5,6\n",
        "Homes\nx\n1\n2\n",
    ],
)
def test_the_header_is_found_with_no_name_to_go_by(api, text):
    dataset = api.ask("/datasets", text)
    assert (dataset["columns"][0]["name"], dataset["n_rows"]) == ("x", 2)


def test_a_large_file_is_read_in_pieces_to_the_same_table(api):
    n = 150_000
    notes = np.random.default_rng(0).choice(['two\nlines, "quoted"', "plain"], n)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["x", "y"]).assign(
        note=notes
    )
    frame.loc[n - 5, "x"] = np.nan
    expected = api.fit(as_arrow(frame), media_type=ARROW, target="y")
    for missing in ("NA", "-"):
        assert_same(api.fit(frame.to_csv(index=False, na_rep=missing), target="y"), expected)
    assert_same(api.fit(frame.to_csv(index=False, sep=";", decimal=","), target="y"), expected)
    matrix = [[None if pd.isna(x) else x] for x in frame.x]
    assert_same(
        api.fit(X=matrix, y=frame.y.tolist(), feature_names=["x"]),
        api.fit(as_arrow(frame), media_type=ARROW, target="y", exclude=["note"]),
    )
