"""Random tables give one model by every writer and carrier, and rows are predicted one by one."""

import gzip
import io
import json
import struct
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.oracles import ARROW, PARQUET, XLSX, as_arrow
from tests.saved_files import workbook
from tests.server import codes

ARROW_FILE = "application/vnd.apache.arrow.file"


def random_table(seed):
    random = np.random.default_rng(seed)
    n = int(random.integers(30, 90))
    words = ["Ærø", "two words", "a,b", 'say "hi"', "Łódź", "semi;colon", "北京"]
    columns = {
        "real": random.normal(0, 10.0 ** random.integers(-2, 5), n).round(random.integers(1, 7)),
        "whole": random.integers(-50, 5000, n),
        "level": random.choice(random.choice(words, 3, replace=False), n),
        "flag": random.random(n) < 0.5,
        "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
    }
    frame = pd.DataFrame({name: columns[name] for name in random.permutation(list(columns))})
    for name in ("real", "level"):
        frame.loc[random.random(n) < random.choice([0, 0.15]), name] = None
    return frame.assign(y=random.normal(size=n).round(5))


def written(write, **options):
    write(out := io.BytesIO(), **options)
    return out.getvalue()


def files_of(frame):
    polar = pl.from_pandas(frame).with_columns(pl.col("level").cast(pl.Categorical))
    cells = [
        [None if pd.isna(cell) else cell for cell in row] for row in frame.to_numpy(object).tolist()
    ]
    return [
        (written(frame.to_csv), "text/csv"),
        (
            written(
                frame.to_csv, sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-8-sig"
            ),
            "text/csv",
        ),
        (
            written(frame.to_csv, sep="\t", index=False, na_rep="NULL", encoding="utf-16"),
            "text/csv",
        ),
        (written(frame.to_excel), XLSX),
        (written(frame.to_parquet, row_group_size=11), PARQUET),
        (written(frame.astype({"level": "category"}).to_feather), ARROW_FILE),
        (written(polar.write_csv), "text/csv"),
        (written(polar.write_csv, quote_style="always", line_terminator="\r\n"), "text/csv"),
        (written(polar.write_parquet), PARQUET),
        (written(polar.write_ipc), ARROW_FILE),
        (written(polar.write_ipc, compression="zstd"), ARROW_FILE),
        (written(polar.write_ipc_stream), ARROW),
        (workbook([list(frame), *cells]), XLSX),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_every_writer_and_carrier_gives_the_same_model(server, seed):
    api, frame = server.api, random_table(seed)
    records = json.loads(frame.to_json(orient="records", date_format="iso", double_precision=15))
    expected, models = api.fit(data=records, target="y"), []
    for file, media_type in files_of(frame):
        dataset = api.ask("/datasets", file, media_type=media_type)
        models += [
            api.fit(file, media_type=media_type, target="y"),
            api.post("/fit", data={"target": "y"}, files={"file": gzip.compress(file)}).json(),
            api.fit(dataset_id=dataset["dataset_id"], target="y"),
        ]
    (folder := server.root / f"random-{seed}").mkdir()
    for start in range(0, len(frame), 20):
        pl.from_pandas(frame[start : start + 20]).write_parquet(folder / f"{start:03}.parquet")
    for table in ({"uri": str(folder)}, {"data": records}):
        models.append(api.fit(dataset_id=api.ask("/datasets", **table)["dataset_id"], target="y"))
    for model in models:
        assert model["coefficients"] == pytest.approx(expected["coefficients"], rel=1e-9)
        assert (model["columns"], codes(model)) == (expected["columns"], codes(expected))


CELLS = ["1.234", "2,500", "2.5", "2,5", "1.234,5", "1,234.5", "900", "$7", "30%", "NA", "1e3"]
DAYS = ["03/04/2024", "13/04/2024", "04/13/2024", "2024-04-03", "01/02/55"]


@pytest.mark.parametrize("delimiter", [None, ",", ";", "\t"])
@pytest.mark.parametrize(
    "trained_on",
    [
        "x;d;y\n500,5;13/01/2024;1\n1.200,25;02/02/2024;3\n7,5;03/05/2024;2\n",
        'x,d,y\n"1,500.5",01/13/2024,1\n12.25,02/02/2024,3\n7,03/05/2024,2\n',
        "x,d,y\n500,2024-01-13,1\n1200,2024-02-02,3\n7,2024-05-03,2\n",
    ],
    ids=["commas", "points", "neither"],
)
def test_a_rows_prediction_never_depends_on_the_other_rows(api, trained_on, delimiter):
    model, random = api.fit(trained_on, target="y"), np.random.default_rng(0)

    def predictions(rows):
        frame = pd.DataFrame(rows, columns=["x", "d"])
        table = (
            {"file": frame.to_csv(sep=delimiter, index=False)}
            if delimiter
            else {"data": frame.to_dict("records")}
        )
        reply = api.send_table("/predict", model_id=model["model_id"], **table)
        assert reply.status_code in (200, 422)
        return reply.json().get("predictions")

    rows = list(product(CELLS, DAYS))
    alone, compared = {row: predictions([row]) for row in rows}, 0
    for _ in range(120):
        sent = [rows[at] for at in random.integers(len(rows), size=3)]
        for row, together in zip(sent, predictions(sent) or (), strict=False):
            assert alone[row] in (None, [together]), sent
            compared += alone[row] is not None
    assert compared > 40


def test_bins_and_long_ids_are_the_same_through_a_dataset(api):
    frame = pd.DataFrame({"bin": pd.cut([1, 5, 9, 2], [0, 3, 10]), "y": [1, 5, 6, 2]})
    ids = {"id": [2**62 + 1, 2**62 + 2] * 2, "y": [1, 5, 2, 6]}
    for table, options, levels in (
        ({"file": as_arrow(frame), "media_type": ARROW}, {}, ["(0, 3]", "(3, 10]"]),
        ({"data": ids}, {"categorical": ["id"]}, [str(2**62 + 1), str(2**62 + 2)]),
    ):
        for carried in (table, {"dataset_id": api.ask("/datasets", **table)["dataset_id"]}):
            (column,) = api.fit(**carried, target="y", **options)["columns"].values()
            assert column["levels"] == levels


def test_a_column_of_lists_is_reported_by_every_carrier(api):
    columns = {"tags": [[1], [2, 3], []], "x": [1, 2, 4], "y": [1, 2, 4]}
    for table in (
        {"data": columns},
        {"file": as_arrow(columns), "media_type": ARROW},
        {"file": pd.DataFrame(columns).to_parquet(), "media_type": PARQUET},
    ):
        for carried in (table, {"dataset_id": api.ask("/datasets", **table)["dataset_id"]}):
            (finding,) = api.fit(**carried, target="y")["findings"]
            assert (finding["code"], finding["columns"]) == ("columns_skipped", ["tags"])
            assert codes(api.fit(**carried, target="y", exclude=["tags"])) == []
            assert (
                api.refused("/fit", **carried, target="y", features=["tags", "x"])["code"]
                == "unsupported_column"
            )


def test_a_far_date_in_int96_is_that_date(api):
    table = pa.table({"d": [datetime(9999, 12, 31), datetime(9999, 12, 29)], "y": [1, 2]})
    file = written(lambda out: pq.write_table(table, out, use_deprecated_int96_timestamps=True))
    assert api.fit(file, media_type=PARQUET, target="y")["normalization"]["mean"]["d"] == 2932895


def test_a_page_that_fails_its_checksum_is_refused(api):
    table = pa.table({"x": [1.5, 2.5, 1234.5], "y": [1, 2, 3]})
    options = {"write_page_checksum": True, "compression": "none", "write_statistics": False}
    file = written(lambda out: pq.write_table(table, out, **options))
    flipped = file.replace(struct.pack("<d", 1234.5), struct.pack("<d", 1234.75))
    assert flipped != file
    api.refused("/fit", flipped, 400, media_type=PARQUET, target="y")
    api.refused("/datasets", flipped, 400, media_type=PARQUET)


@pytest.mark.parametrize("late", ["007", "1,5", "none at all"])
def test_a_late_cell_is_judged_with_the_whole_column(api, late):
    text = "x;z;y\n" + "7;1.5;1\n8;2.5;3\n9;0.5;2\n" * 90_000 + f"{late};1;2\n"
    tables = ({"file": text}, {"dataset_id": api.ask("/datasets", text)["dataset_id"]})
    replies = [
        api.send_table("/fit", **table, target="y", exclude=["z"]).json() for table in tables
    ]
    for reply in replies:
        if late == "none at all":
            assert reply["line"] == 270_002
        else:
            assert reply["columns"]["x"]["type"] == ("category" if late == "007" else "number")
