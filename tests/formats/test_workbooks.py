"""Merged cells, formulas, and the choice of sheet."""

import io

import pandas as pd

from tests.oracles import XLSX
from tests.saved_files import workbook
from tests.server import codes

TABLE = [["x", "y"], [1, 3], [2, 5], [4, 9]]


def test_a_merged_label_belongs_to_each_of_its_rows(api):
    index = pd.MultiIndex.from_product([["north", "south"], [1, 2, 3, 4]], names=["g", "x"])
    frame, book = pd.DataFrame({"y": [1, 2, 3, 5, 11, 12, 14, 14]}, index), io.BytesIO()
    frame.to_excel(book)
    model = api.fit(book.getvalue(), media_type=XLSX, target="y")
    assert model["coefficients"] == api.fit(frame.to_csv(), target="y")["coefficients"]


def test_a_formula_with_no_saved_value_is_refused_where_it_is_used(api):
    book = workbook([["x", "twice", "y"], *([x, f"=A{x + 1}*2", x * x] for x in (1, 2, 3))])
    for refusal in (
        api.refused("/fit", book, media_type=XLSX, target="y"),
        api.refused("/datasets", book, media_type=XLSX),
    ):
        assert (refusal["code"], refusal["column"]) == ("unsaved_formula", "twice")
    model = api.fit(book, media_type=XLSX, target="y", exclude=["twice"])
    assert len(api.predict(model, book, media_type=XLSX)["predictions"]) == 3


def test_a_second_sheet_that_would_do_is_reported(api):
    book = workbook([["About"]], TABLE, [["a", "b"], [1, 2]], TABLE)
    (finding,) = api.fit(book, media_type=XLSX, target="y")["findings"]
    assert finding["code"] == "sheet_chosen"
    assert "'s1' was read, and not 's3'" in finding["message"]
    assert codes(api.fit(book, media_type=XLSX, target="y", sheet="s3")) == []


def test_notes_and_refusals_count_the_sheets_rows(api):
    rows = [[], [None, "Prices"], *([None, *row] for row in TABLE), [], [None, "Source: us"]]
    (finding,) = api.fit(workbook(rows), media_type=XLSX, target="y")["findings"]
    assert finding["message"].endswith("sheet rows 2, 8.")
    rows[4][1] = "two"
    assert (
        "row 5 of sheet 's0'"
        in api.refused("/fit", workbook(rows), media_type=XLSX, target="y")["detail"]
    )
