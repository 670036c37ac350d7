"""A table is its block of data rows: notes are skipped and reported, and gaps keep their place."""

import pytest

from tests.oracles import XLSX
from tests.saved_files import workbook
from tests.server import codes

ROWS = "1,3\n2,5\n3,7\n4,9\n"


def finding(model, code):
    (found,) = (each for each in model["findings"] if each["code"] == code)
    return found


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"x,y\n{ROWS}\nSource: our survey\n", "line 7"),
        (f"x,y\n{ROWS},\nSource: our survey,\n* provisional,\n", "lines 7, 8"),
        (f"x,y\n{ROWS}\nSource: Smith, 2020\n", "line 7"),
        (f"x,y\n{ROWS}\nAll rights reserved\n", "line 7"),
        ("x,y\n1,3\n2,5\n# paused\n3,7\n# back, at last, again\n4,9\n", "lines 4, 6"),
        (f"x,y\nkg,m\n{ROWS}", "line 2"),
        (f"x,y\n(s),\n{ROWS}", "line 2"),
        (f"Survey of 2024\n\nx,y\n{ROWS}", "line 1"),
        ("x,y\n1,3\n2,5\nx,y\n3,7\n4,9\n", "line 4"),
        (f"x,y\r\n{ROWS.replace(chr(10), chr(13) + chr(10))}\r\nNote: rounded\r\n", "line 7"),
    ],
)
def test_notes_are_skipped_and_reported_by_every_carrier(api, text, lines):
    dataset = api.ask("/datasets", text)
    for model in (api.fit(text, target="y"), api.fit(dataset_id=dataset["dataset_id"], target="y")):
        assert (model["coefficients"], model["metrics"]["train"]["n"]) == (
            {"x": pytest.approx(2)},
            4,
        )
        assert finding(model, "rows_skipped")["message"].endswith(f"{lines}.")
    reply = api.send_table("/predict", text, model_id=model["model_id"])
    assert reply.json()["predictions"] == pytest.approx([3, 5, 7, 9])
    assert reply.headers["ridgeline-skipped-lines"] == lines.partition(" ")[2]


@pytest.mark.parametrize(
    "text",
    ["x,y\n1,2\n3\n4,5\n", "g,x,y\na,1,2\nNew York\nb,4,5\n", "g,x,y\na,1,2\nb,3\nb,4,5\n"],
)
def test_a_short_row_of_data_is_refused(api, text):
    refusal = api.refused("/fit", text, target="y")
    assert (refusal["code"], refusal["line"]) == ("ragged_row", 3)


def test_labels_that_look_like_notes_are_data(api):
    text = "g,y\n#1,1\n# 2,2\nDune: Part Two,3\n*,4\n"
    model = api.fit(text, target="y")
    assert (model["metrics"]["train"]["n"], "rows_skipped" in codes(model)) == (4, False)
    assert (
        len(api.predict(model, "g,z\n#1,\nMuseum of Modern Art,\nDune: Part Two,\n")["predictions"])
        == 3
    )


@pytest.mark.parametrize(
    ("text", "slope"),
    [
        ("x;y\n1,370E+01;1\n1,470E+01;3\n", 2),
        ("x,y\n2024-01-01,1,3\n2024-01-02,2,5\n2024-01-03,4,9\n", 2),
        ('x,n,y\n1,5" nail,3\n2,"two\nlines",5\n4,5" nail,9\n5,"two\nlines",11\n', 2),
    ],
)
def test_other_layouts(api, text, slope):
    assert api.fit(text, target="y")["coefficients"]["x"] == pytest.approx(slope)


@pytest.fixture(scope="module")
def plane(api):
    return api.fit(data={"x": [1, 2, 3, 4], "z": [1, 3, 2, 6], "y": [2, 5, 5, 10]}, target="y")


def test_an_empty_row_gets_a_flagged_prediction(api, plane):
    expected = api.predict(plane, data={"x": [1, None, 3], "z": [1, None, 3]})
    assert [flag["row"] for flag in expected["flags"]] == [1, 1]
    text = "x,z\n1,1\n\n,\n3,3\n,\n\n"
    sheet = workbook([["x", "z"], [1, 1], [], [3, 3], [], ["Source: us"]])
    assert api.predict(plane, text) == api.predict(plane, sheet, media_type=XLSX) == expected
    assert api.predict(plane, dataset_id=api.ask("/datasets", text)["dataset_id"]) == expected


def test_empty_rows_keep_their_place_across_pieces(api, plane):
    text = "x,z\n" + ("1,1\n" * 100_000 + ",\n" * 400_000) * 2 + "3,3\n" + ",\n" * 600_000
    predictions = api.predict(plane, text)["predictions"]
    assert (len(predictions), predictions[500_000], predictions[-1]) == pytest.approx(
        (1_000_001, 2, 6)
    )


def test_empty_rows_are_no_finding(api):
    text = "x,y\n1,3\n,\n2,5\n4,9\n"
    assert codes(api.fit(text, target="y")) == []
    assert codes(api.fit(dataset_id=api.ask("/datasets", text)["dataset_id"], target="y")) == []


@pytest.mark.parametrize("before", [28, 200_000])
def test_a_refusal_names_the_line_as_an_editor_counts_it(api, before):
    text = 'Title\nn,x,y\n"a\nb",1,2\n\n' + "c,2.5,3\n" * before + "c,oops,4\n"
    dataset_id = api.ask("/datasets", text)["dataset_id"]
    for refusal in (
        api.refused("/fit", text, target="y"),
        api.refused("/fit", dataset_id=dataset_id, target="y"),
    ):
        assert (refusal["row"], refusal["line"]) == (before + 1, before + 6)
        assert f"line {before + 6} " in refusal["detail"]


def test_a_text_target_is_refused_for_what_it_is(api):
    detail = api.refused("/fit", "x,city\n1,Oslo\n2,Rome\n3,Bern\n", target="city")["detail"]
    assert "target 'city' must hold numbers" in detail
    assert "'Oslo'" in detail


def test_a_name_with_a_line_break_survives_a_form(api):
    form = {
        "files": {"file": f'x,"unit\nprice"\n{ROWS}'.encode()},
        "data": {"target": "unit\r\nprice"},
    }
    assert api.post("/fit", **form).json()["target"] == "unit\nprice"


def test_an_unnamed_column_of_categories_is_not_dropped_in_silence(api):
    assert "columns_skipped" in codes(api.fit(",x,y\na,1,2\na,2,3\nb,3,7\nb,4,9\n", target="y"))


@pytest.mark.parametrize(
    ("levels", "encoding", "declared"),
    [
        (["✓", "✗"], "utf-8", ""),
        (["✓", "✗"], "utf-8-sig", ""),
        (["✓", "✗"], "utf-8", "; charset=utf-8"),
        (["北京", "😀"], "utf-16", ""),
        (["Kraków", "Łódź"], "cp1250", "; charset=windows-1250"),
        (["大阪", "東京"], "cp932", "; charset=Shift_JIS"),
        (["café", "€5 deal"], "cp1252", "; charset=ISO-8859-1"),
        (["tea", "thé"], "cp1252", ""),
    ],
)
def test_text_is_read_as_written(api, levels, encoding, declared):
    file = (
        "y,g\n" + "\n".join(f"{y},{g}" for y, g in zip((10, 1, 11, 2), levels * 2, strict=True))
    ).encode(encoding)
    media_type = f"text/csv{declared}"
    dataset = api.ask("/datasets", file, media_type=media_type)
    for model in (
        api.fit(file, media_type=media_type, target="y"),
        api.post("/fit?target=y", files={"file": ("t.csv", file, media_type)}).json(),
        api.fit(dataset_id=dataset["dataset_id"], target="y"),
    ):
        assert model["columns"]["g"]["levels"] == levels


def test_bytes_that_are_not_in_the_charset_are_refused(api):
    file = "g,y\na,1\nØre,2\n".encode("cp1252")
    assert (
        api.refused("/fit", file, 400, media_type="text/csv; charset=utf-8", target="y")["line"]
        == 3
    )
    api.refused("/fit", file, 415, media_type="text/csv; charset=rot13", target="y")


@pytest.mark.parametrize("header", ["x,y", "\ufeffx,y"])
def test_rows_above_a_repeated_header_are_kept(api, header):
    text = f"x,y\n{ROWS}\n{header}\n5,11\n6,13\n"
    assert (
        api.ask("/datasets", text)["n_rows"]
        == api.fit(text, target="y")["metrics"]["train"]["n"]
        == 6
    )


@pytest.mark.parametrize(
    "text",
    [
        "id,g,x\n1,a,1\n#2,b,\n3,a,3\n",
        "id,g,x\n1,a,1\n,,\n*2,b,2\n",
        "id,g,x\n1 Main St,a,1\nThe Old Mill House,,\n5 Low St,b,3\n",
        "id,zip,g,x\nA7,N1,a,\n2,100,b,2\n3,200,a,3\n",
        "id,g,x\n(none),,\n1,a,1\n2,b,2\n",
    ],
)
def test_an_odd_key_does_not_cost_a_row_its_prediction(api, text):
    model = api.fit("g,x,y\na,1,1\nb,2,5\na,3,2\nb,5,6\n", target="y")
    assert len(api.predict(model, text)["predictions"]) == 3


def test_doubled_line_ends_add_no_rows(api):
    model = api.fit(f"x,y\n{ROWS}", target="y")
    assert api.predict(model, "x\r\r\n1\r\r\n2\r\r\n")["predictions"] == pytest.approx([3, 5])


def test_a_quote_in_a_note_cannot_swallow_rows(api):
    text = 'x,y\n1,2\n# said, "hi\n2,5\n3,6\n# end"\n4,7\n5,9\n'
    assert api.refused("/fit", text, status=400, target="y")["line"] == 3


def test_a_row_of_units_gives_the_unit(api):
    model, pounds = api.fit(f"x,y\nkg,m\n{ROWS}", target="y"), "x,k\nlb,\n10,a\n20,b\n"
    assert api.predict(model, "x\n3 kg\n")["predictions"] == pytest.approx([7])
    for table in ({"file": pounds}, {"dataset_id": api.ask("/datasets", pounds)["dataset_id"]}):
        assert api.refused("/predict", model_id=model["model_id"], **table)["code"] == "wrong_unit"


def test_a_file_in_two_encodings_is_not_fitted_in_silence(api):
    mixed = "g,y\nZürich,10\nb,1\nZürich,11\nb,2\n".encode() + "café,3\n".encode("cp1252")
    assert "garbled_text" in codes(api.fit(mixed, target="y"))
