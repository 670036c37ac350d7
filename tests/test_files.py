"""Every format, and every way that people save a file, gives the clean file's result."""

import csv
import gzip
import io
import zipfile
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.oracles import ARROW, PARQUET, XLSX, as_arrow, columns_of
from tests.server import codes, problem

random = np.random.default_rng(0)
N = 130
FRAME = pd.DataFrame(
    {
        "area": np.where(np.arange(N) % 11 == 3, np.nan, random.uniform(200, 9000, N).round(2)),
        "rooms": random.integers(500, 5000, N),
        "city": random.choice(np.array(["Århus", "São Paulo", "Oslo, NO", None], object), N),
        "garden": random.random(N) < 0.5,
        "sold": [date(2023, 1, 1) + timedelta(int(days)) for days in random.integers(0, 700, N)],
        "price": random.normal(5000, 3000, N).round(1),
    }
)


def saved(
    delimiter=",", number=str, missing="", booleans=("false", "true"), dates="%Y-%m-%d",
    header=str, pad="", newline="\n", above="", between="", after="", first=None, **dialect,
):  # fmt: skip
    def cell(value):
        if pd.isna(value):
            return missing
        if isinstance(value, bool):
            return booleans[value]
        return (
            value.strftime(dates)
            if isinstance(value, date)
            else value
            if isinstance(value, str)
            else number(value)
        )

    rows = [list(map(header, FRAME))] + [
        list(map(cell, row.values())) for row in FRAME.to_dict("records")
    ]
    if first is not None:
        rows = [first + rows[0]] + [[f"row {at}", *row] for at, row in enumerate(rows[1:])]
    lines = []
    for row in rows:
        out = io.StringIO()
        csv.writer(out, delimiter=delimiter, lineterminator="", **dialect).writerow(
            [pad + c + pad for c in row]
        )
        lines.append(out.getvalue() + after + newline)
    return above + "".join(lines[:9]) + between + "".join(lines[9:]) + between


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{at}")
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


ROWS = [list(FRAME), *map(list, zip(*columns_of(FRAME).values(), strict=True))]
TEXTS = {
    "semicolons": saved(";"),
    "tabs": saved("\t"),
    "pipes": saved("|"),
    "decimal commas": saved(";", lambda x: str(x).replace(".", ",")),
    "quoted decimal commas": saved(",", european),
    "european thousands": saved(";", european),
    "thousands": saved(number="{:,}".format),
    "thousands with tabs": saved("\t", "{:,}".format),
    "spaced thousands": saved(";", lambda x: european(x).replace(".", "\u00a0")),
    "currency": saved(number=lambda x: f"${x:,}" if x >= 0 else f"(${-x:,})"),
    "exponents": saved(number="{:.10E}".format),
    "crlf": saved(newline="\r\n"),
    "cr": saved(newline="\r"),
    "no last newline": saved().rstrip(),
    "padded": saved(pad="  "),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "empty rows": saved(between="\n,,,,,\n  \n,,\n"),
    "trailing columns": saved(after=",,"),
    "title": saved(above="Sales, 2024\nby price\n\n"),
    "padded title": saved(";", above="price;;;;;\n;;;;;\n"),
    "sep line": saved(";", above="sep=;\n"),
    "index column": saved(first=[""]),
    "reread index": saved(first=["Unnamed: 0"]),
    "r row names": saved(first=[]),
    "upper-case header": saved(header=str.upper),
    **{
        f"missing {word}": saved(missing=word)
        for word in ("NA", "N/A", "null", "NaN", "?", "-", "#N/A")
    },
    **{
        f"booleans {pair[1]}": saved(booleans=pair)
        for pair in [("FALSE", "TRUE"), ("no", "Yes"), "NY", "FT", "01"]
    },
    **{
        f"dates {form}": saved(dates=form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%Y-%m-%dT02:00:00+02:00",
            "%m/%d/%Y 12:00 AM",
        )
    },
}
FILES = {name: (text.encode(), "text/csv") for name, text in TEXTS.items()} | {
    **{
        name: (saved().encode(name), "text/csv")
        for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")
    },
    "unicode text": (saved("\t", newline="\r\n").encode("utf-16"), "text/tab-separated-values"),
    "arrow": (as_arrow(FRAME), ARROW),
    "compressed arrow": (as_arrow(FRAME.astype({"city": "category"}), "zstd"), ARROW),
    "parquet": (FRAME.set_axis([f"r{at}" for at in range(N)]).to_parquet(), PARQUET),
    "timestamps": (FRAME.astype({"sold": "datetime64[ns]"}).to_parquet(row_group_size=7), PARQUET),
    "xlsx": (workbook([["Notes"]], [["Sales"], [], *ROWS[:9], [], *ROWS[9:]]), XLSX),
}


@pytest.fixture(scope="module")
def clean(api):
    model = api.fit(saved(), target="price")
    return model, api.predict(model, saved())


def assert_same(model, clean):
    lowered = {name.lower(): value for name, value in model["coefficients"].items()}
    assert lowered == pytest.approx(
        {name.lower(): value for name, value in clean["coefficients"].items()}, rel=1e-12
    )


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
    assert api.predict(clean[0], file, media_type=media_type) == clean[1]
    assert api.predict(model, saved())["predictions"] == pytest.approx(clean[1]["predictions"])


@pytest.mark.parametrize("name", FILES)
def test_as_a_form_and_as_a_dataset(api, clean, name):
    form = {"files": {"file": ("table", FILES[name][0])}}
    assert_same(api.post("/fit", data={"target": "price"}, **form).json(), clean[0])
    dataset_id = api.post("/datasets", **form).json()["dataset_id"]
    assert_same(api.fit(dataset_id=dataset_id, target="price"), clean[0])
    assert api.predict(clean[0], dataset_id=dataset_id) == clean[1]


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


@pytest.mark.parametrize(
    ("text", "status", "line"),
    [
        ('x,g,y\n1,a,2\n2,"b,3\n3,c,4\n', 400, 3),
        ("x,y\n1,2\n3,4,5\n6,7\n", 422, 3),
        ("x,,y\n1,2,3\n4,5,6\n", 422, 1),
        ("Title\n\nx,y\n1,2\n\ninf,3\n2,5\n", 422, 6),
        ("x,y\n", 422, None),
        ("\n\n", 422, None),
    ],
)
def test_broken_text_names_its_line(api, text, status, line):
    assert api.refused("/fit", text, status, target="y").get("line") == line


@pytest.mark.parametrize("name", ["arrow", "compressed arrow", "parquet", "xlsx"])
def test_damaged_files_never_fail_the_service(api, name):
    file, media_type = FILES[name]
    api.refused("/fit", file[: len(file) // 2], 400, media_type=media_type, target="price")
    for seed in range(40):
        damaged, chance = bytearray(file), np.random.default_rng(seed)
        for at in chance.integers(len(file), size=3):
            damaged[at] = chance.integers(256)
        assert api.send_table("/fit", bytes(damaged), media_type, target="price").status_code < 500


def test_small_files_that_expand_are_refused(servers):
    api = servers(max_body_bytes=1_000_000).start().api
    zeros, sink = pa.table({"x": np.zeros(400_000), "y": np.zeros(400_000)}), io.BytesIO()
    pq.write_table(zeros, sink)
    far = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook([["x", "y"], [1, 2]]))) as near,
        zipfile.ZipFile(far, "w") as out,
    ):
        for name in near.namelist():
            out.writestr(name, near.read(name).replace(b'r="B2"', b'r="XFD1048576"'))
    api.refused("/fit", sink.getvalue(), 413, media_type=PARQUET, target="y")
    api.refused("/fit", as_arrow(zeros, "zstd"), 413, media_type=ARROW, target="y")
    repeated = io.BytesIO()
    with zipfile.ZipFile(repeated, "w") as out:
        out.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 30_000}</t></si></sst>")
        out.writestr("xl/worksheets/sheet1.xml", '<c r="A1" t="s"><v>0</v></c>' * 100)
    api.refused("/fit", repeated.getvalue(), 413, media_type=XLSX, target="y")
    api.refused("/fit", far.getvalue(), 413, media_type=XLSX, target="y")
    api.refused(
        "/fit",
        gzip.compress(b"1,2\n" * 400_000),
        413,
        headers={"content-encoding": "gzip"},
        target="y",
    )
    api.refused("/fit", b"1,2\n" * 400_000, 413, target="y")
    problem(
        api.post(
            "/fit", content=iter([b" " * 600_000] * 2), headers={"content-type": "application/json"}
        ),
        413,
    )
    assert api.get("/models").json()["total"] == 0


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


def test_one_column_of_decimal_commas_is_not_two_columns(api):
    model = api.fit(data={"x": [1, 2, 3], "y": [2, 4, 6]}, target="y")
    assert api.predict(model, "x\n1,5\n2,5\n")["predictions"] == pytest.approx([3, 5])
    assert api.refused("/fit", "x,y\n1,5,10\n2,5,20\n3,5,30\n", target="y")["line"] == 2
    assert api.refused("/fit", "x\ty\n900\t1\n1.000\t2\n", target="y")["code"] == "ambiguous_number"


def test_durations_and_times_of_day_are_in_days(api):
    model = api.fit(data={"t": ["6:00", "12:00", "6:00 pm"], "y": [6, 12, 18]}, target="y")
    assert model["coefficients"] == pytest.approx({"t": 24})
    for unit in ("s", "ns"):
        table = as_arrow({"t": pa.array([timedelta(hours=5)], pa.duration(unit))})
        assert api.predict(model, table, media_type=ARROW)["predictions"] == pytest.approx([5])


def test_a_row_of_totals_is_refused(api):
    text = "c,x,y\n" + "".join(f"a,{n},{2 * n + 1}\n" for n in range(10)) + "Total,45,100\n"
    assert api.refused("/fit", text, target="y")["line"] == 12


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
