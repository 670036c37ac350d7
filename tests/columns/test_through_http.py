"""How columns get their types, gaps and levels, and keep them at prediction."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.oracles import ARROW, as_arrow
from tests.server import codes


def test_late_rows_decide_encoding_and_types(api):
    text = "code,x,g,y\n" + "7,1,a,1\n8,2,b,3\n" * 20_000 + "007,2.5,Ærø,2\n"
    model = api.fit(text.encode("cp1252"), target="y")
    assert model["columns"]["g"]["levels"][-1] == "Ærø"
    assert model["columns"]["code"]["levels"] == ["7", "8", "007"]


@pytest.mark.parametrize(
    ("cells", "code", "option", "mean"),
    [
        (["03/04/2024", "05/04/2024"], "ambiguous_date", {"date_order": "dmy"}, 19817),
        (["1,234", "2,234"], "ambiguous_number", {"decimal": ","}, 1.734),
        (["1.234", "2.234"], "ambiguous_number", {"decimal": ","}, 1734),
    ],
)
def test_what_no_row_settles_is_refused_with_the_option_that_does(api, cells, code, option, mean):
    text = f"x;y\n{cells[0]};1\n{cells[1]};2\n"
    refusal = api.refused("/fit", text, target="y")
    assert (refusal["code"], refusal["column"], refusal["line"]) == (code, "x", 2)
    assert f"`{next(iter(option))}`" in refusal["detail"]
    model = api.fit(text, target="y", **option)
    assert model["normalization"]["mean"]["x"] == pytest.approx(mean)
    assert api.predict(model, text)["predictions"] == pytest.approx([1, 2])


def test_further_spellings_of_missing_are_replayed(api):
    model = api.fit(
        "x,y\n1,3\n-200,9\n2,5\n3,-200\n4,9\nlost,1\n", target="y", missing_values=["-200", "Lost"]
    )
    assert (model["metrics"]["train"]["n"], codes(model).count("rows_dropped")) == (5, 1)
    assert api.predict(model, X=[[-200.0]])["flag_counts"] == {"imputed": 1}


def test_identifiers_are_left_out(api):
    data = {"id": [f"u{at}" for at in range(30)], "x": list(range(30)), "y": list(range(30))}
    model = api.fit(data=data, target="y")
    assert (model["feature_names"], model["columns"]["id"]["type"]) == (["x"], "identifier")
    assert "identifier_column" in codes(model)


def test_levels_that_differ_in_case_stay_apart(api):
    model = api.fit(data={"g": ["AA", "Aa", "Oslo"] * 2, "y": [1, 2, 9] * 2}, target="y")
    assert "similar_levels" in codes(model)
    reply = api.predict(model, data={"g": ["Aa", "OSLO", "aa"]})
    assert (reply["predictions"], reply["flag_counts"]) == (
        pytest.approx([2, 9, 4]),
        {"unseen_level": 1},
    )


def test_nothing_is_learned_from_the_hold_out(api):
    data = {
        "t": [1, 2, 3, 4, 5, 6],
        "x": [1, 3, 2, 6, None, 900],
        "g": list("ababzz"),
        "y": [1, 2, 3, 5, 4, 6],
    }
    model = api.fit(data=data, target="y", time_column="t", test_from=5)
    assert list(model["coefficients"]) == ["x", "g=a", "g=b"]
    reply = api.predict(model, data={name: values[4:] for name, values in data.items()})
    assert reply["flag_counts"] == {"imputed": 1, "unseen_level": 2, "out_of_range": 1}
    assert model["metrics"]["test"]["mse"] == pytest.approx(
        np.mean((np.array(reply["predictions"]) - [4, 6]) ** 2)
    )


@pytest.fixture(scope="module")
def doubling(api):
    return api.fit(data={"x": [1, 2, 3000], "notes": [None] * 3, "y": [2, 4, 6000]}, target="y")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"file": "x;notes\n1,5;a\n2,5;b\n"}, [3, 5]),
        ({"file": "x,notes\n$ -,\n$ (5.00),\n"}, [0, -10]),
        ({"data": {"x": [1.125, "n/a", 3.125], "notes": ["1,5"] * 3}}, [2.25, 2002, 6.25]),
    ],
)
def test_cells_at_prediction(api, doubling, table, expected):
    assert api.predict(doubling, **table)["predictions"] == pytest.approx(expected)


def test_durations_and_times_of_day_are_in_days(api):
    model = api.fit(data={"t": ["6:00", "12:00", "6:00 pm"], "y": [6, 12, 18]}, target="y")
    assert model["coefficients"] == pytest.approx({"t": 24})
    for unit in ("s", "ns"):
        table = as_arrow({"t": pa.array([timedelta(hours=5)], pa.duration(unit))})
        assert api.predict(model, table, media_type=ARROW)["predictions"] == pytest.approx([5])
