"""One table, in every format and every way that people save it."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd

from tests.oracles import ARROW, PARQUET, XLSX, as_arrow, columns_of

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
    "empty rows": saved(between="\n  \n,,\n") + ",,,,,\n",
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
    "xlsx": (workbook([["Notes"]], [["Sales"], [], *ROWS, []]), XLSX),
}
