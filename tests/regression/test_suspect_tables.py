"""Totals, copied rows, sentinels and row counters; and no alarm where there are none."""

import csv

import numpy as np
import pandas as pd
import pytest

from service.regression.data.training_data import TrainingData
from service.regression.spec import FitSpec
from service.table import Table
from tests.oracles import problem
from tests.server import codes

ROWS = "10,231\n20,259\n30,291\n40,320\n25,274\n"
RATES = "10,0.5,231\n20,0.7,259\n30,0.2,291\n40,0.4,320\n25,0.6,274\n"
TABLE_FINDINGS = {
    "rows_skipped", "sheet_chosen", "columns_skipped", "unread_values", "suspect_value",
    "row_counter", "duplicate_rows", "similar_levels",
}  # fmt: skip


def named(model, code):
    return [finding["columns"] for finding in model["findings"] if finding["code"] == code]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"x,y\n{ROWS}125,1375\n", 7),
        (f"x,y\n125,1375\n{ROWS}", 2),
        (f"x,y\n{ROWS}125,1376\n", 7),
        (f"x,y\n{ROWS}125,1375\n25,275\n", 7),
        (f"x,y\n{ROWS}25,275\n125,1375\n", 8),
        (f"x,y\n{ROWS}125,1375\n\nSource: us\n", 7),
        (f"x,y\n{ROWS},1375\n", 7),
        (f"x,rate,y\n{RATES}125,0.48,1375\n", 7),
        (f"x,y,z\n{RATES}125,0.48,1375\n", 7),
        ("x,y\n10,231\n20,259\n30,490\n30,291\n40,320\n25,274\n95,885\n", 4),
        ("x,y\n30,490\n10,231\n20,259\n95,885\n30,291\n40,320\n25,274\n", 2),
        (f"x,y\n{ROWS}125,1375\n{ROWS}125,1375\n250,2750\n", 7),
        ("g,y\na,1\nb,2\nc,1\nTotal,4\n", 5),
    ],
)
def test_a_row_that_sums_others_is_refused_by_its_line(api, text, line):
    for table in ({"file": text}, {"dataset_id": api.ask("/datasets", text)["dataset_id"]}):
        refusal = api.refused("/fit", **table, target="y")
        assert (refusal["code"], refusal["line"]) == ("totals_row", line)


@pytest.mark.parametrize("first", [False, True])
def test_a_total_is_found_across_parts(server, first):
    frame, folder = (
        pd.DataFrame(np.column_stack(problem(9000, 2)), columns=["a", "b", "y"]),
        server.root / f"t{first}",
    )
    parts = [frame[:5000], frame[5000:], frame.sum().to_frame().T]
    folder.mkdir()
    for at, part in enumerate(parts[::-1] if first else parts):
        part.to_parquet(folder / f"{at}.parquet", index=False)
    dataset = server.api.ask("/datasets", uri=str(folder))
    assert server.api.refused("/fit", dataset_id=dataset["dataset_id"], target="y")["row"] == (
        0 if first else 9000
    )


def inspected(*columns):
    names = [f"x{at}" for at in range(len(columns) - 1)] + ["y"]
    return TrainingData.of(Table.of_matrix(names, np.column_stack(columns)), FitSpec("y"), None)


def test_ordinary_tables_have_no_totals(api):
    assert api.fit(data={"g": list("aabbcc"), "y": [1, 1, 1, 1, 1, 5]}, target="y")
    for n in range(4, 25):
        x = np.arange(n, dtype=float)
        for series in (x, x + 1, 2**x, 0.001 * 2**x, x**2, x[::-1]):
            assert inspected(series, np.pi * series).splits.n_train == n
    random = np.random.default_rng(0)
    for _ in range(3000):
        n, d = random.integers(4, 40), random.integers(2, 6)
        columns = random.poisson(random.lognormal(random.uniform(0, 4), 1, (d, n)))
        assert inspected(*columns).splits.n_train == n


def test_a_sentinel_is_named_and_its_advice_works(api):
    x = 10 + np.arange(40) % 10
    y = 2 * x + np.random.default_rng(0).normal(0, 0.1, 40)
    holed = np.where(np.isin(np.arange(40), [3, 17]), -999, x)
    (finding,) = (
        each
        for each in api.fit(X=holed[:, None], y=y)["findings"]
        if each["code"] == "suspect_value"
    )
    assert finding["columns"] == ["x1"]
    assert "-999" in finding["message"]
    assert "`missing_values`" in finding["message"]
    cured = api.fit(X=holed[:, None], y=y, missing_values=[-999])
    assert (cured["coefficients"]["x1"], codes(cured)) == (pytest.approx(2, rel=0.01), [])
    assert named(
        api.fit(X=x[:, None], y=np.where(np.arange(40) % 5, y, -200)), "suspect_value"
    ) == [["y"]]


@pytest.mark.parametrize(
    ("usual", "odd", "is_suspect"),
    [
        (range(1, 6), [99, 99], True),
        (range(200), [99999], True),
        (range(2, 1400, 3), [-200] * 30, True),
        (np.linspace(-5, 30, 50), [-99.9], True),
        (range(100), [99, 99], False),
        (range(50), [1000, 1000], False),
        (range(50), [-1, -1], False),
        (range(0, 300, 10), [-10, -10], False),
        ([0, 1], [-1] * 5, False),
    ],
)
def test_which_values_are_suspect(api, usual, odd, is_suspect):
    x = np.random.default_rng(0).permutation([*usual, *usual, *odd])
    assert ("suspect_value" in codes(api.fit(X=x[:, None], y=problem(len(x), 1)[1]))) == is_suspect


def test_a_far_date_is_suspect_and_can_be_made_missing(api):
    data = {"end": ["2024-01-01", "9999-12-31", "2024-03-01", "2024-02-01"], "y": [1, 2, 3, 4]}
    assert named(api.fit(data=data, target="y"), "suspect_value") == [["end"]]
    assert (
        "end=(missing)"
        in api.fit(data=data, target="y", missing_values=["9999-12-31"])["coefficients"]
    )


@pytest.mark.parametrize("options", [{}, {"folds": "loo"}, {"test_fraction": 0.3}])
def test_copies_share_a_fold(api, options):
    X, y = problem(50, 40, noise=2)
    order = np.random.default_rng(0).permutation(200) % 50
    table = {"X": X[order], "y": y[order]}
    honest = api.cv(X=X, y=y, method="ridge")["best"]["mean_mse"]
    results = [
        api.cv(**carried, target="y", method="ridge", **options)
        for carried in (table, {"dataset_id": api.ask("/datasets", **table)["dataset_id"]})
    ]
    assert results[0]["folds"] == [pytest.approx(fold) for fold in results[1]["folds"]]
    assert results[0]["best"]["mean_mse"] > 0.7 * honest
    assert all(fold["n_test"] % 4 == 0 for fold in results[0]["folds"])
    assert "duplicate_rows" in codes(results[0])


def test_a_large_table_sent_twice_is_noticed(api):
    X, y = problem(30_000, 2)
    assert "duplicate_rows" in codes(api.fit(X=np.vstack([X, X]), y=np.append(y, y)))


def test_repeats_that_chance_explains_are_no_copies(api):
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (2000, 3))
    assert codes(api.cv(X=X, y=X.sum(axis=1) + random.integers(0, 2, 2000), method="ols")) == []


def test_a_row_counter_is_named_and_kept(api):
    X, y = problem(100, 1)
    order, count = np.argsort(y), list(range(1, 101))
    for name in ("id", "n", "customerId"):
        model = api.fit(
            data={name: count, "x": X[order, 0].tolist(), "y": y[order].tolist()}, target="y"
        )
        assert (named(model, "row_counter"), name in model["coefficients"]) == ([[name]], True)
    assert (
        codes(
            api.fit(
                data={"x": count, "z": X[:, 0].tolist(), "y": (count + 5 * y).tolist()}, target="y"
            )
        )
        == []
    )
    assert codes(api.fit(data={"x": count, "y": (count + 0.01 * y).tolist()}, target="y")) == []


@pytest.mark.parametrize(
    ("levels", "are_similar"),
    [
        (["Oslo", "Oslo."], True),
        (["Oslo", "\uff2f\uff53\uff4c\uff4f"], True),
        (["New York", "New  York"], True),
        (["Malmo", "Malmö"], True),
        (["A+", "A-"], False),
        (["C", "C#"], False),
        (["1-2", "12"], False),
    ],
)
def test_levels_that_are_spelled_almost_alike(api, levels, are_similar):
    model = api.fit(data={"g": [*levels, "x", "z"] * 2, "y": list(range(8))}, target="y")
    assert ("similar_levels" in codes(model)) == are_similar


@pytest.mark.parametrize(
    "cells",
    [
        ["10 kg", "5 lb", "20 kg"] * 4,
        [f"{n} kg" for n in range(9)] + ["1 lb"],
        [*map(str, range(30)), *["<0.5"] * 9],
    ],
)
def test_text_that_looks_like_numbers_is_reported(api, cells):
    X, y = problem(len(cells), 1)
    model = api.fit(data={"v": cells, "x": X[:, 0].tolist(), "y": y.tolist()}, target="y")
    assert named(model, "unread_values") == [["v"]]


def test_the_clean_reference_tables_raise_no_alarm(api, reference):
    with (reference / "accuracy/index.tsv").open() as index:
        tables = {
            f"accuracy/{row['name']}": row["target"]
            for row in csv.DictReader(index, delimiter="\t")
        }
    tables["accuracy/credit_data"] = "Amount"  # Its own target is text.
    tables |= {f"nist/{path.stem}": "y" for path in (reference / "nist").glob("*.csv")}
    tables |= {
        "tables/winequality-red": "quality",
        "tables/bike_day": "cnt",
        "inference/PetersenCL": "y",
    }
    for path, target in tables.items():
        file = (reference / f"{path}.csv").read_bytes()
        assert TABLE_FINDINGS.isdisjoint(codes(api.fit(file, target=target))), path


@pytest.mark.parametrize(
    ("rows", "is_refused"),
    [
        ("a,1,10\nb,2,14\nc,6,31\nd,4,20\nAverage,3.3,18.8", True),
        ("a,1,10\nb,2,14\nTotal,3,24", True),
        ("Good,1,10\nPoor,2,14\nGood,6,31\nPoor,4,20\nAverage,5,27", False),
    ],
)
def test_a_last_row_is_refused_if_it_is_the_summary_that_it_says(api, rows, is_refused):
    reply = api.send_table("/fit", f"shop,x,y\n{rows}\n", target="y")
    assert reply.json().get("code") == ("totals_row" if is_refused else None)
