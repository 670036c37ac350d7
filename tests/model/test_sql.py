"""Exported SQL gives /predict's numbers, on each database that is run here."""

import re
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from numpy.testing import assert_allclose

from tests.oracles import PARQUET
from tests.server import problem

TYPES = {"f": "DOUBLE PRECISION", "i": "INTEGER", "b": "BOOLEAN", "M": "TIMESTAMP"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self._connection = dialect, connection

    def run(self, sql, frame, table="rows"):
        """The result's column names, and its predictions in the frame's order."""
        frame = frame.assign(line=np.arange(len(frame)))
        columns = (f"{quoted(name)} {TYPES.get(frame[name].dtype.kind, 'TEXT')}" for name in frame)
        cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        self._connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self._connection.execute(f"CREATE TABLE {quoted(table)} ({', '.join(columns)})")
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in cells)
        self._connection.execute(f"INSERT INTO {quoted(table)} VALUES {values}")
        cursor = self._connection.execute(sql)
        names = [each[0] for each in cursor.description]
        rows = sorted(cursor.fetchall(), key=lambda row: row[-2])
        assert len(names) == frame.shape[1] + 1
        assert names[-1] == "prediction"
        return np.array([row[-1] for row in rows], dtype=float)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def literal(cell):
    if cell is None or isinstance(cell, bool | int):
        return "NULL" if cell is None else str(cell)
    return f"{cell:.17e}" if isinstance(cell, float) else "'" + str(cell).replace("'", "''") + "'"


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    if request.param == "postgres":
        connection = psycopg.connect(request.getfixturevalue("postgres"), autocommit=True)
    else:
        connection = (duckdb if request.param == "duckdb" else sqlite3).connect(":memory:")
    if request.param != "sqlite":
        connection.execute("SET TIME ZONE 'America/New_York'")
    with closing(connection):
        yield Database(request.param, connection)


def exported(api, model, dialect, table="rows"):
    query = {"format": "sql", "dialect": dialect, "table": table}
    return api.get(f"/models/{model['model_id']}/export", params=query)


def assert_agrees(api, database, model, frame, table="rows"):
    reply = exported(api, model, database.dialect, table)
    assert reply.headers["content-type"].startswith("text/plain"), reply.text
    assert len(sqlglot.parse(reply.text, database.dialect)) == 1
    expected = api.predict(model, frame.to_csv(index=False))["predictions"]
    floor = 1e-12 * np.abs(expected).mean()
    assert_allclose(database.run(reply.text, frame, table), expected, rtol=1e-9, atol=floor)


def visits(n, seed, spread=1):
    random = np.random.default_rng(seed)
    x, z = spread * random.normal(size=(2, n))
    seconds = random.integers(0, 3 * 365 * 86_400 * spread, n)
    frame = pd.DataFrame(
        {
            "x": np.where(random.random(n) < 0.1, np.nan, x),
            "z": z,
            "size": random.lognormal(0, 0.5 * spread, n),
            "floor": random.integers(1, 4 + spread, n),
            "open": random.random(n) < 0.5,
            "city": random.choice(["Oslo", "Bodø", "Bergen", None, "new"][: 3 + spread], n),
            "at": pd.Timestamp("2021-01-01") + pd.to_timedelta(seconds, "s"),
        }
    )
    when = frame["at"].dt
    cycles = (
        (when.day_of_week > 4) * (1 + x) + np.sin(when.day_of_year / 58) + np.cos(when.hour / 3.8)
    )
    eta = np.sin(2 * x) + x * z / 2 + (frame.city == "Oslo") * (z + frame.open) + cycles
    return frame.assign(y=eta / 2 + random.normal(0, 0.1, n))


TARGETS = {
    "gaussian": lambda y: y,
    "binomial": lambda y: y + np.sin(np.arange(len(y))) / 2 > 0.2,
    "poisson": lambda y: np.round(2 * np.exp(y)),
    "gamma": np.exp,
    "tweedie": lambda y: y.clip(0),
}
MAPS = {
    "x": [{"kind": "spline", "knots": 4}, {"kind": "gaussian", "count": 3}],
    "z": [{"kind": "gaussian", "count": 1}, {"kind": "polynomial", "degree": 3}],
    "size": {"kind": "log"},
    "at": [{"kind": "cyclic", "period": 365.25}, {"kind": "cyclic", "period": 1}],
}
PAIRS = [["x", "city"], ["city", "z"], ["x", "size"], ["floor", "city"], ["open", "at"]]
CASES = {
    **{
        method: {"method": method}
        for method in ("ols", "ridge", "lasso", "elastic_net", "additive")
    },
    "constant": {"degree": 0},
    "no intercept": {"method": "ridge", "fit_intercept": False},
    "powers": {"method": "ridge", "alpha": 0.01, "degree": 3, "interactions": True},
    "maps": {"method": "ridge", "alpha": 0.01, "feature_maps": MAPS, "interactions": PAIRS},
    "offset": {"offset_column": "z", "missing_values": [2]},
    "log": {"target_transform": "log", "exposure_column": "size"},
    **{
        f"{family} {method}": {"family": family, "method": method, "folds": 2}
        for family in list(TARGETS)[1:]
        for method in ("lasso", "additive")
    },
}


@pytest.fixture(scope="module", params=CASES)
def fitted(api, request):
    options, frame = CASES[request.param], visits(1200, 0)
    target = np.exp if "target_transform" in options else TARGETS[options.get("family", "gaussian")]
    frame = frame.assign(y=target(frame.y), at=frame["at"].astype(str))
    data = frame.astype(object).where(frame.notna(), None).to_dict("list")
    categorical = [] if "missing_values" in options else ["floor"]
    model = api.fit(data=data, target="y", categorical=categorical, **options)
    if request.param == "additive":
        assert {"weekday", "season", "hour"} <= {
            *(k for each in model["effects"] for k in each["cycles"])
        }
        assert any(each["y"] for each in model["effects"])
    return model


def test_every_kind_of_model_agrees_on_rows_unlike_its_training(api, database, fitted):
    new = visits(150, 1, spread=2)
    new.loc[::9, "at"], new.loc[::11, "city"] = None, " OSLO\t"
    assert_agrees(api, database, fitted, new)


@pytest.mark.parametrize("method", ["lasso", pytest.param("additive", marks=pytest.mark.slow)])
def test_ames_agrees(api, database, reference, method):
    frame = pd.read_csv(reference / "accuracy/ames.csv")
    index = pd.read_csv(reference / "accuracy/index.tsv", sep="\t", index_col=0)
    model = api.fit(
        frame[300:].to_csv(index=False), target=index.loc["ames"].iloc[1], method=method
    )
    assert len(model["feature_names"]) == 73
    assert_agrees(api, database, model, frame[:300])


@pytest.mark.parametrize("method", ["ols", "additive"])
def test_names_and_levels_stay_text(api, database, method):
    words = [
        "it's",
        'a"b',
        "x\\",
        "\\'; DROP TABLE rows; --",
        "%s ? :a $1",
        "/* 北京",
        "a\nb",
        "É",
        "t",
    ]
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {word: random.normal(size=200) for word in [*words, "ridgeline_1", "inputs"]}
    )
    frame["select"] = random.choice(words, 200)
    frame["y"] = frame.sum(axis=1, numeric_only=True) + frame["select"].str.len()
    model = api.fit(data=frame.to_dict("list"), target="y", method=method)
    assert_agrees(api, database, model, frame, 'my "table"; --')


@pytest.mark.slow
def test_two_thousand_terms_are_not_too_deep(api, database):
    X = np.random.default_rng(0).normal(size=(20, 64))
    model = api.fit(X=X, y=X[:, 0], method="ridge", alpha=1, degree=2, interactions=True)
    assert_agrees(api, database, model, pd.DataFrame(X[:3], columns=model["feature_names"]))


@pytest.fixture(scope="module")
def dated(api):
    days = pd.date_range("2020-01-13", periods=40, freq="17D")
    data = {"day": list(days.strftime("%d/%m/%Y")), "x": [at % 7 for at in range(40)]}
    return api.fit(
        data=data | {"ok": ["yes", "no"] * 20, "y": np.sqrt(range(40)).tolist()}, target="y"
    )


@pytest.mark.parametrize(
    "days",
    [
        [
            "2021-03-04",
            "2021-03-04T10:20:30.125",
            "2021-03-04 23:00:00+02:00",
            "2021-03-04T01:00:00Z",
        ],
        ["03/04/2021", "13.04.2021", "2021-03", "NA"],
        [20210304, 20211231, 20220101, 20200229],
        [20210304, 20211231, np.nan, 20200229],
        ["10:30:00", "00:00:01.5", "?", "None"],
    ],
)
def test_cells_stored_as_text_are_read_alike(api, database, dated, days):
    frame = pd.DataFrame(
        {"day": days, "x": ["1.5", " 2", "", "NaN"], "ok": ["Y", "false", "1", None]}
    )
    assert_agrees(api, database, dated, frame)


@pytest.mark.parametrize(
    "cell", [{"x": "$5"}, {"day": "3/4/21"}, {"day": "2024-01-01 10:00 PM"}, {"ok": "perhaps"}]
)
def test_a_cell_that_cannot_be_read_fails_the_query(api, database, dated, cell):
    frame = pd.DataFrame([{"day": "2021-03-04", "x": "5", "ok": "no"} | cell])
    with pytest.raises(
        (duckdb.Error, sqlite3.Error, psycopg.Error), match=re.escape(*cell.values())
    ):
        database.run(exported(api, dated, database.dialect).text, frame)


@pytest.mark.parametrize(
    ("levels", "kind"),
    [
        ([1.5, 2.25, 3, 10, -999], "NUMERIC(6, 2)"),
        ([1e-5, 0.1, 1e20, -999], "DOUBLE PRECISION"),
        ([True, False], "BOOLEAN"),
        (pd.to_datetime(["2024-01-01 00:00", "2024-01-01 10:30"]), "TIMESTAMP"),
        (["a\u3000", "b"], "TEXT"),
    ],
)
def test_a_level_is_found_in_a_column_of_its_own_type(api, database, monkeypatch, levels, kind):
    frame = pd.DataFrame({"c": list(levels) * 3, "y": list(range(len(levels))) * 3})
    options = {"media_type": PARQUET, "missing_values": -999, "categorical": "c"}
    model = api.fit(frame.to_parquet(), target="y", **options)
    monkeypatch.setitem(TYPES, frame.c.dtype.kind, kind)
    found = database.run(exported(api, model, database.dialect).text, frame)
    assert_allclose(found, frame.y, atol=1e-9)
    assert_allclose(api.predict(model, frame.to_csv())["predictions"], frame.y, atol=1e-9)


def test_text_in_thousands_is_not_read_as_decimals(api, database):
    model = api.fit("x;y\n1.000;1\n2.500;2\n13.000;4\n", target="y", decimal=",")
    sql = exported(api, model, database.dialect).text
    expected = api.predict(model, X=[[2.125]])["predictions"]
    assert_allclose(database.run(sql, pd.DataFrame({"x": [2.125]})), expected)
    with pytest.raises((duckdb.Error, sqlite3.Error, psycopg.Error), match=r"2\.500"):
        database.run(sql, pd.DataFrame({"x": ["2.500"]}))


def test_a_row_that_predict_refuses_gets_null(api, database):
    data = {"x": [1, 2, 3, 4, 5, 6], "years": [1, 2, 1, 2, 1, 2], "n": [0, 2, 1, 5, 3, 9]}
    model = api.fit(data=data, target="n", family="poisson", exposure_column="years")
    frame = pd.DataFrame({"x": 1.0, "years": [1, 0, np.nan]})
    found = database.run(exported(api, model, database.dialect).text, frame)
    assert np.isnan(found).tolist() == [False, True, True]


def test_other_dialects_parse(api, dated):
    for dialect in ("bigquery", "snowflake", "spark", "trino", "mysql", "redshift"):
        sql = exported(api, dated, dialect, "sales.rows").text
        (table,) = sqlglot.parse_one(sql, dialect).find_all(sqlglot.exp.Table)
        assert (table.db, table.name) == ("sales", "rows")


def test_what_sql_cannot_say_is_refused(api, dated):
    assert "'postgres'" in problem(exported(api, dated, "postgresql"), 422)["detail"]
    model = api.fit(X=np.eye(4)[:, :2], y=[1, 2, 3, 4], feature_names=["a", "A"])
    assert problem(exported(api, model, "duckdb"), 422)["code"] == "cannot_export"
    assert exported(api, model, "postgres").is_success
