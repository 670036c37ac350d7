"""Small bodies that expand a lot, in every format. A seed decides the values that they repeat."""

import gzip
import io
import json
import zipfile
from functools import cache

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from tests.oracles import ARROW, PARQUET, XLSX

CSV, JSON = "text/csv", "application/json"
GZIP = {"content-encoding": "gzip"}
random = np.random.default_rng(12)
PERIOD = [(int(x), int(y)) for x, y in random.integers(0, 9, (10, 2))]


def repeated(n, **more):
    x, y = np.tile(np.array(PERIOD, np.int8), (n // len(PERIOD), 1)).T
    return pa.table({"x": x, "y": y, **more})


def long_text(n):
    words = pa.array(["a" * 900, "b" * 900])
    return pa.DictionaryArray.from_arrays(np.arange(n, dtype=np.int32) % 2, words)


def parquet(table):
    pq.write_table(table, out := io.BytesIO(), compression="zstd", store_schema=False)
    return out.getvalue(), PARQUET, {}


def arrow(table, compression=None):
    options, out = pa.ipc.IpcWriteOptions(compression=compression), io.BytesIO()
    with pa.ipc.new_stream(out, table.schema, options=options) as writer:
        writer.write_table(table)
    return out.getvalue(), ARROW, {}


def zipped(media_type, head, row, n, tail="", between=""):
    """Gzip members may follow each other, so a hundredth of the rows is compressed once."""
    rows = [row.format(x=x, y=y) for x, y in PERIOD]
    block = "".join(each + between for each in rows) * max(1, n // 1000)
    members = [gzip.compress(part.encode()) for part in (head, block, rows[0] + tail)]
    return members[0] + members[1] * 100 + members[2], media_type, GZIP


def workbook(rows):
    openpyxl.Workbook().save(plain := io.BytesIO())
    head = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in "xy")
    sheet = f"<worksheet><sheetData><row>{head}</row>{rows}</sheetData></worksheet>"
    out = io.BytesIO()
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, sheet if name.endswith("sheet1.xml") else old.read(name))
    return out.getvalue(), XLSX, {}


def sheet_rows(n):
    return "".join(f"<row><c><v>{x}</v></c><c><v>{y}</v></c></row>" for x, y in PERIOD) * (n // 10)


def form(file):
    head = b'--b\r\ncontent-disposition: form-data; name="file"; filename="table"\r\n\r\n'
    return head + file[0] + b"\r\n--b--\r\n", "multipart/form-data; boundary=b", {}


def wide(n, d):
    names = ",".join(f"c{at}" for at in range(d))
    return zipped(CSV, f"x,y,{names}\n", "{x},{y}" + ",1" * d + "\n", n)


_TABLES = {
    "parquet": lambda: parquet(repeated(10_000_000)),
    "parquet that fits": lambda: parquet(repeated(600_000)),
    "parquet of long text": lambda: parquet(repeated(1_000_000, z=long_text(1_000_000))),
    "arrow of nulls": lambda: arrow(pa.table(dict.fromkeys("xy", pa.nulls(13_000_000)))),
    "arrow in zstd": lambda: arrow(repeated(30_000_000), "zstd"),
    "arrow of long text": lambda: arrow(repeated(1_000_000, z=long_text(1_000_000)), "zstd"),
    "csv": lambda: zipped(CSV, "x,y\n", "{x},{y}\n", 15_000_000),
    "csv that fits": lambda: zipped(CSV, "x,y\n", "{x},{y}\n", 600_000),
    "csv of text": lambda: zipped(CSV, "x;y;z\n", "{x},5;{y};é{x}\n", 5_000_000),
    "csv of many columns": lambda: wide(2_000, 20_000),
    "csv of blank lines": lambda: zipped(CSV, "x,y\n", "{x},{y}" + "\n" * 10_000, 8_000),
    "json records": lambda: zipped(JSON, '{"data":[', '{{"x":{x},"y":{y}}}', 4_000_000, "]}", ","),
    "json matrix": lambda: zipped(JSON, '{"X":[', "[{x}]", 15_000_000, '],"y":[1]}', ","),
    "json of text": lambda: zipped(JSON, '{"data":{"x":[', '"a{x}"', 10_000_000, "]}}", ","),
    "json of nothing": lambda: zipped(JSON, '{"X":[', "[]", 20_000_000, "]}", ","),
    "json of options": lambda: zipped(JSON, '{"exclude":[', '"a{x}"', 10_000_000, "]}", ","),
    "xlsx": lambda: workbook(sheet_rows(2_000_000)),
    "xlsx that fits": lambda: workbook(sheet_rows(50_000)),
    "xlsx of one far cell": lambda: workbook(
        sheet_rows(10) + '<row r="1000000"><c r="Z1000000"><v>1</v></c></row>'
    ),
    "form": lambda: form(table("parquet")),
}
TABLES = list(_TABLES)


@cache
def table(name):
    """The body, its media type and its other headers."""
    return _TABLES[name]()


def tensors(n):
    head = {"name": "x", "datatype": "FP64", "shape": [n + 1]}
    return zipped(JSON, f'{{"inputs":[{json.dumps(head)[:-1]},"data":[', "{x}", n, "]}]}", ",")
