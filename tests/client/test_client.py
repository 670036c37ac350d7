"""The Python client, against a server and with none."""

import copy
import pickle
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import ridgeline
from ridgeline import connection, tables
from tests.server import free_port

HOMES = Path(__file__).parents[2] / "examples/homes.csv"


@pytest.fixture(scope="module")
def client(server):
    with ridgeline.Client(server.url) as found:
        yield found


@pytest.fixture(scope="module")
def model(client):
    return client.fit(HOMES, "price", method="ridge")


def frames():
    frame = pd.read_csv(HOMES)
    return {
        "text": str(HOMES),
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "lazy": pl.from_pandas(frame).lazy(),
        "arrow": pa.table(frame),
        "records": frame.to_dict("records"),
        "columns": dict(frame),
    }


@pytest.mark.parametrize("kind", frames())
def test_every_kind_of_table_gives_the_files_answer(api, client, model, kind):
    table = frames()[kind]
    own = client.fit(table, target="price", method="ridge")
    assert own.coefficients == pytest.approx(model.coefficients, rel=1e-9)
    expected = api.predict(model.model_id, HOMES.read_bytes(), interval=0.9)
    assert np.asarray(model.predict(table)).tolist() == expected["predictions"]
    with_bounds = model.predict(table, interval=0.9)
    upper = with_bounds.upper if kind in ("text", "records", "columns") else with_bounds["upper"]
    assert np.asarray(upper).tolist() == expected["upper"]


@pytest.mark.parametrize("has_arrow", [True, False])
def test_predictions_keep_the_callers_index(monkeypatch, model, has_arrow):
    monkeypatch.setattr(tables, "find_spec", lambda _: has_arrow)
    frame = pd.read_csv(HOMES, parse_dates=["sold"]).astype({"city": "category", "rooms": "Int64"})
    frame[7] = [1, "mixed"] * 80
    in_order = model.predict(frame)
    picked = frame.reindex([9, 3, 3, 999])
    found = model.predict(picked)
    assert found.index.tolist() == [9, 3, 3, 999]
    assert found.tolist()[:3] == in_order[[9, 3, 3]].tolist()


def test_a_surprising_cell_is_not_passed_over(model):
    frame = pd.read_csv(HOMES)[:3].assign(city=["Oslo", "Atlantis", "Oslo"])
    with pytest.warns(ridgeline.FlagWarning, match="unseen_level=1"):
        model.predict(frame)
    assert "unseen_level" in model.predict(frame, flags=True)["flags"][1]


def test_options_of_any_shape_and_length_arrive(client):
    options = {
        "weights": np.linspace(1, 2, 3200),
        "feature_maps": {"area": {"kind": "log"}},
        "interactions": [("rooms", "city")],
        "exclude": ("sold", "age"),
        "standardize": False,
    }
    frame = pd.concat([pd.read_csv(HOMES)] * 20)
    found = client.fit(frame, "price", **options).provenance.options
    assert {name: found[name] for name in options} == tables.plain(options)


def test_an_error_carries_its_code_and_place(client, tmp_path):
    (path := tmp_path / "bad.csv").write_text("x,y\n" + "1,2\n2,5\n" * 20 + "3,oops\n")
    for progress in (False, True):
        with pytest.raises(ridgeline.RefusedError) as raised:
            client.fit(path, "y", progress=progress)
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.status, error.code, error.line, error.column) == (
            422,
            "not_a_number",
            42,
            "y",
        )
    with pytest.raises(TypeError, match="ndarray"):
        client.fit(np.eye(3), "y")
    with (
        ridgeline.Client(f"127.0.0.1:{free_port()}", retries=0) as lost,
        pytest.raises(ridgeline.UnreachableError),
    ):
        lost.models()


def test_a_lost_reply_is_retried_and_stores_one_model(monkeypatch, server, client):
    failures = ["cut", 503]

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            reply = server.api.post(self.path, content=body, headers=dict(self.headers))
            if (status := failures.pop(0) if failures else reply.status_code) != "cut":
                self.send_response(status)
                self.end_headers()
                self.wfile.write(reply.content)

    monkeypatch.setattr(connection, "_FIRST_WAIT", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            with ridgeline.Client(f"http://127.0.0.1:{proxy.server_port}") as behind:
                model = behind.fit(HOMES, "price", name="retried")
        finally:
            proxy.shutdown()
    assert not failures
    assert [each.model_id for each in client.models("retried")] == [model.model_id]


def test_a_job_shows_a_bar_in_a_terminal(monkeypatch, capsys, client, model):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    job = client.submit("fit", HOMES, target="price", method="auto")
    assert job.wait().predict(HOMES)
    assert (job.status, job.progress) == ("succeeded", 1)
    assert "%" in capsys.readouterr().err


def test_a_model_goes_from_fit_to_production_and_back(client):
    dataset = client.upload(HOMES)
    old = client.fit(dataset, "price", features=["rooms"], name="lifecycle")
    new = client.cv(dataset, "price", name="lifecycle").model
    assert new.evaluate(dataset, compare_to=old).comparison.winner == new.model_id
    new.promote()
    assert client.model("lifecycle@production").version == 2
    client.promote("lifecycle:1")
    copy = client.import_model(client.export(new))
    assert copy.predict(dataset) == new.predict(HOMES)
    assert new.sql("sqlite").startswith("SELECT")
    client.delete(new)
    client.delete(dataset)
    assert [each.aliases for each in client.models("lifecycle")] == [["production"]]
    with pytest.raises(ridgeline.RidgelineError, match="name"):
        copy.promote()


def test_results_show_as_text_in_a_notebook(client):
    name = "<b>[red]x\x1b[2J"
    model = client.fit({name: range(40), "y": np.sqrt(range(40))}, "y")
    for result in (model, model.evaluate({name: [100] * 50, "y": [1, 2] * 25})):
        assert "&lt;b&gt;[red]x" in result._repr_html_()
        assert "<b>[red]x" in repr(result)
        assert "\x1b" not in repr(result)


def test_an_evaluation_shows_flagged_cells_that_are_too_few_to_be_drift(client):
    table = {"shop": ["a", "b"] * 50, "y": np.arange(100) % 4}
    found = client.fit(table, "y").evaluate(table | {"shop": ["c", *table["shop"][1:]]})
    assert "No column has drifted" in str(found)
    assert "1 cell is a value that the model has never seen" in str(found)


def test_with_no_url_it_works_beside_a_server_on_its_folder(server, client, model):
    with threadpool_limits(2, "blas"), ridgeline.Client(data_dir=server.folder / "data") as local:
        threads = threadpool_info()
        own = local.fit(pd.read_csv(HOMES), "price", method="ridge", name="local", progress=True)
        assert local.predict(model.model_id, HOMES) == model.predict(HOMES)
        assert [each["num_threads"] for each in threadpool_info()][: len(threads)] == [
            each["num_threads"] for each in threads
        ]
    assert client.model("local").coefficients == own.coefficients
    assert own.coefficients == pytest.approx(model.coefficients, rel=1e-9)


def test_values_reach_the_service_and_come_back_unchanged(client, model):
    days = pd.date_range("2024-01-01", periods=20).to_numpy("datetime64[ns]")
    assert client.fit({"t": days, "y": np.arange(20)}, "y").columns["t"].type == "date"
    frame = pd.read_csv(HOMES)[:2].assign(id=pd.array([2**60 + 1, None], "Int64"))
    pd.testing.assert_series_equal(model.predict(frame, keep=["id"]).id, frame.id)
    wide = pl.from_pandas(frame).cast({"area": pl.Int128})
    assert model.predict(wide).to_list() == model.predict(frame).tolist()
    with pytest.raises(ridgeline.RidgelineError, match="features"):
        client.fit(frame, "price", features=[])


def test_a_pickled_model_keeps_its_figures_and_not_its_key(server):
    with ridgeline.Client(server.url, "a-secret") as client:
        model = client.fit(HOMES, "price")
        assert copy.deepcopy(model).predict(HOMES) == model.predict(HOMES)
    assert b"a-secret" not in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).coefficients == model.coefficients
