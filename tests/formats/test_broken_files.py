"""Broken files, and small ones that expand, are refused with their cause."""

import gzip
import io
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.oracles import ARROW, PARQUET, XLSX, as_arrow
from tests.saved_files import FILES, workbook
from tests.server import problem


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
    assert api.refused("/fit", b"1,2\n" * 400_000, 413, target="y")["code"] == "body_too_large"
    problem(
        api.post(
            "/fit", content=iter([b" " * 600_000] * 2), headers={"content-type": "application/json"}
        ),
        413,
    )
    assert api.get("/models").json()["total"] == 0


def test_a_row_of_totals_is_refused(api):
    text = "c,x,y\n" + "".join(f"a,{n},{2 * n + 1}\n" for n in range(10)) + "Total,45,100\n"
    assert api.refused("/fit", text, target="y")["line"] == 12


@pytest.mark.parametrize("key", ["X", "data"])
@pytest.mark.parametrize(
    ("fault", "advice"),
    [("NaN", "write null"), ("-Infinity", "write null"), ("1,", "stray comma")],
)
def test_broken_json_is_advised_by_its_own_fault(api, key, fault, advice):
    rows = f"[[1], [{fault}]]" if key == "X" else f'[{{"a": 1}}, {{"a": {fault}}}]'
    reply = api.send_table("/fit", f'{{"{key}": {rows}}}'.encode(), "application/json")
    assert advice in reply.json()["detail"]
