"""At prediction a cell means what it meant in training, and kept columns come back as they were."""

import csv
import io
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest

from service.errors import shown
from tests.oracles import ARROW, PARQUET, XLSX, columns_of
from tests.saved_files import workbook


def doubling(api, cells, **options):
    """A model that predicts twice the number that it reads."""
    text = "x\ty\n" + "".join(f"{cell}\t{2 * value}\n" for cell, value in cells.items())
    return api.fit(text, target="y", **options)["model_id"]


def read(api, model, *cells, **options):
    reply = api.send_table("/predict", model_id=model, data={"x": cells}, **options).json()
    return reply.get("code") or pytest.approx([value / 2 for value in reply["predictions"]])


def test_the_decimal_mark_is_remembered(api):
    model = api.fit("x;y\n500,50;1001\n1.200,00;2400\n4.000,00;8000\n", target="y")["model_id"]
    assert api.predict(model, "x\n2.500\n")["predictions"] == pytest.approx([5000])
    assert read(api, model, "1.234") == [1234]
    assert read(api, model, "1.234", "2.5") == "ambiguous_number"
    assert read(api, model, "1.234", "2.5", decimal=".") == [1.234, 2.5]


def test_whole_numbers_remember_the_mark_of_their_table(api):
    rows = "".join(f"{n};{n % 7},5;{2 * n}\n" for n in range(90_000))
    model = api.fit(f"x;z;y\n{rows}", target="y")
    assert api.predict(model, data={"x": ["2.500"], "z": [1]})["predictions"] == pytest.approx(
        [5000]
    )


def test_other_rows_never_turn_a_point_into_thousands(api):
    model = doubling(api, {"0.5": 0.5, "7": 7})
    assert read(api, model, "1.234") == [1.234]
    assert read(api, model, "1.234", "2,5") == "ambiguous_number"


def test_what_one_batch_leaves_open_another_settles(api):
    model = api.fit("d,y\n2024-01-01,0\n2024-01-11,10\n", target="y")
    text = "d,z\n" + "02/01/2024,0\n" * 200_000 + "13/01/2024,0\n"
    assert api.predict(model, text)["predictions"][::200_000] == pytest.approx([1, 12])


def test_a_unit_is_remembered(api):
    plain, percent = doubling(api, {5: 5, 20: 20}), doubling(api, {"5%": 0.05, "20%": 0.2})
    weight, price = doubling(api, {"5 kg": 5, "20kg": 20}), doubling(api, {"$5": 5, "$1.5K": 1500})
    assert [
        api.get(f"/models/{model}").json()["columns"]["x"]["unit"]
        for model in (plain, percent, weight, price)
    ] == [None, "%", "kg", "$"]
    assert read(api, percent, "30%", 0.3) == [0.3, 0.3]
    assert read(api, weight, "7 KG", "8") == [7, 8]
    for model, cell in (
        (plain, "30%"),
        (plain, "3 kg"),
        (weight, "7 lb"),
        (price, "¥6000"),
        (price, "5%"),
    ):
        assert read(api, model, cell) == "wrong_unit"


def test_the_century_and_the_clock_are_remembered(api):
    births = doubling(api, {"15/06/40": 40, "15/06/55": 55, "15/06/90": 90})
    assert api.predict(births, data={"x": ["15/06/45"]})["predictions"] == pytest.approx(
        [90], abs=0.01
    )
    assert read(api, doubling(api, {"18:30": 18.5, "25:15": 25.25}), "20:00", "1:00:30") == [
        20,
        60.5,
    ]


def test_a_format_1_model_still_takes_its_percentages(api):
    exported = api.get(f"/models/{doubling(api, {'50%': 0.5, '200%': 2})}/export").json()
    exported["model"]["readings"]["x"] = {"kind": "number"}
    model = api.post("/models/import", json=exported | {"format": 1}).json()["model_id"]
    assert read(api, model, "150%") == [1.5]


KEYS = ["007", "=1+1", "-5", "@a", "1234567890123456789", "+x"]


def test_kept_columns_come_back_first_and_as_they_were(api):
    model, x = doubling(api, {1: 1, 9: 9}), [1, 2, 3, 4, 5, 6]
    frame = pd.DataFrame({"=key": KEYS, "x": x})
    text = frame.to_csv(index=False)
    for table in (
        {"file": text},
        {"data": columns_of(frame)},
        {"file": frame.to_parquet(), "media_type": PARQUET},
        {"dataset_id": api.ask("/datasets", text)["dataset_id"]},
    ):
        asked = {"model_id": model, "keep": ["=key", "x"], **table}
        reply = api.ask("/predict", **asked)
        assert (reply["kept"]["=key"], list(map(str, reply["kept"]["x"]))) == (
            KEYS,
            list(map(str, x)),
        )
        assert reply["predictions"] == pytest.approx([2 * each for each in x])
        stream = api.send_table("/predict", headers={"accept": ARROW}, **asked).content
        assert next(iter(pa.ipc.open_stream(stream).read_all().to_pydict().items())) == (
            "=key",
            KEYS,
        )
        rows = list(
            csv.reader(
                io.StringIO(
                    api.send_table("/predict", headers={"accept": "text/csv"}, **asked).text
                )
            )
        )
        assert rows[0] == ["'=key", "x", "prediction", "flags"]
        assert [row[0] for row in rows[1:]] == ["007", "'=1+1", "-5", "'@a", KEYS[4], "'+x"]


def test_kept_values_have_their_own_types(api):
    model = doubling(api, {1: 1, 9: 9})
    data = {"id": [2**62 + 1, None], "ok": [True, False], "x": [1.5, 2]}
    assert api.predict(model, data=data, keep=list(data))["kept"] == data
    assert api.predict(model, X=[[1.5], [None]], keep=["x"])["kept"] == {"x": [1.5, None]}
    sheet = workbook([["day", "x"], [date(2024, 1, 2), 1]])
    assert api.predict(model, sheet, media_type=XLSX, keep=["day"])["kept"] == {
        "day": ["2024-01-02"]
    }
    assert (
        api.refused("/predict", model_id=model, data=data, keep=["key"])["code"] == "missing_column"
    )
    api.refused(
        "/predict", "x,flags\n1,2\n", model_id=model, keep=["flags"], headers={"accept": "text/csv"}
    )


def test_every_column_that_is_absent_is_named(api):
    model = api.fit("a,b,c,d,y\n1,2,3,4,5\n2,1,4,4,6\n3,5,1,2,9\n", target="y")["model_id"]
    refusal = api.refused("/predict", model_id=model, data={"a": [1], "C": [2]})
    assert (refusal["code"], refusal["column"]) == ("missing_column", "b")
    assert refusal["detail"].endswith(f"It also lacks {shown('d')}.")
