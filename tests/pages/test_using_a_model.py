"""A typed row and a scored file keep the meaning and the look of the user's cells."""

import html
import io
import re

import pandas as pd
import pytest

from tests.pages.test_report import text_of


def scored(api, model, file):
    path = f"/ui/models/{model['model_id']}/files/score"
    page = api.post(path, files={"file": ("new", file)}, follow_redirects=True).text
    return api.get(html.unescape(re.search(r'href="([^"]*/scored[^"]*)', page)[1])).content


def test_a_file_with_decimal_commas_comes_back_with_them(api):
    file = "x;change;cost;y\n1,5;-5,9%;-57,78 €;1\n2,5;3,1%;2,00 €;2\n4,5;1,0%;-;4,5\n"
    model = api.fit(file, target="y", features="x")
    found = pd.read_csv(io.BytesIO(scored(api, model, file)), sep=";", dtype=str)
    given = pd.read_csv(io.StringIO(file), sep=";", dtype=str)
    pd.testing.assert_frame_equal(found[given.columns], given)
    expected = api.predict(model, file)["predictions"]
    assert found.prediction.str.replace(",", ".").astype(float).tolist() == expected


def test_typed_cells_come_back_as_a_spreadsheet_shows_them(api):
    model = api.fit(X=[[1], [2], [4]], y=[1, 2, 3], feature_names=["x"])
    cells = {
        "x": 1.5,
        "id": 1234567890123.0,
        "long": pd.Timedelta(hours=25.25),
        "at": pd.Timestamp("2024-01-31 10:30"),
        "list": [1],
    }
    found = pd.read_csv(
        io.BytesIO(scored(api, model, pd.DataFrame([cells]).to_parquet())), dtype=str
    )
    assert found.iloc[0, :4].tolist() == ["1.5", "1234567890123", "25:15:00", "2024-01-31 10:30:00"]


def test_a_time_of_day_starts_at_a_usual_time(api):
    hours = range(6, 22)
    model = api.fit(data={"t": [f"{each}:30" for each in hours], "y": list(hours)}, target="y")
    page = text_of(api.get(f"/ui/models/{model['model_id']}/try").text)
    assert "Fitted from 6:30:00 to 21:30:00" in page
    assert float(re.search(r"Prediction ([\d.]+)", page)[1]) == pytest.approx(13.5, abs=0.1)
    assert "10:00" in text_of(api.get(f"/models/{model['model_id']}/report").text)
