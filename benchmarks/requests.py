"""Through HTTP, beside a plain FastAPI, pandas and scikit-learn service, and MLServer."""

import io
import json
import subprocess
import time

import numpy as np
import pandas as pd

from benchmarks.common import (
    Wire,
    duration,
    peer_program,
    peer_service,
    plain_service,
    request_time,
    verdict,
)
from benchmarks.solvers import shaped
from tests.oracles import ARROW, PARQUET, XLSX, as_arrow, problem
from tests.server import Server, free_port

JSON, CSV = "application/json", "text/csv"
HEADING = ["Ridgeline", "Peer", "Ratio", "Target"]


def frame_of(X, y):
    return pd.DataFrame(
        np.column_stack([X, y]), columns=[*(f"x{j + 1}" for j in range(X.shape[1])), "y"]
    )


def messy_csv(n, n_categories=10, n_levels=50):
    random = np.random.default_rng(0)
    frame = frame_of(*problem(n, 20)).round(4)
    for name in frame.columns[:-1]:
        frame.loc[random.random(n) < 0.02, name] = np.nan
    for at in range(n_categories):
        levels = random.integers(n_levels, size=n)
        frame["y"] += random.normal(0, 0.3, n_levels)[levels]
        frame[f"c{at}"] = pd.Series(levels).map("level{}".format).mask(random.random(n) < 0.02)
    return frame.to_csv(index=False).encode()


def fitting_work():
    lasso, fit = "/cv?target=y&method=lasso", "/fit?target=y"
    for shape in ("small", "tall", "correlated", "wide"):
        yield f"lasso /cv, Arrow; {shape}", 4, lasso, as_arrow(frame_of(*shaped(shape))), ARROW
    yield (
        "lasso /cv, CSV of 100,000 rows with categories and gaps",
        3,
        lasso,
        messy_csv(100_000),
        CSV,
    )
    X, y = problem(50_000, 50, 0.5)
    frame, book = frame_of(X, y), io.BytesIO()
    body = json.dumps({"X": X.tolist(), "y": y.tolist()}).encode()
    yield f"/fit, JSON matrix of {len(body) / 1e6:.0f} MB", 3, fit, body, JSON
    yield "/fit, CSV; 50,000 × 50", 1.5, fit, frame.to_csv(index=False).encode(), CSV
    european = frame.to_csv(index=False, sep=";", decimal=",").encode()
    yield "/fit, CSV with decimal commas; 50,000 × 50", 1.5, f"{fit}&decimal=,", european, CSV
    yield "/fit, CSV; 500 × 50", 1, fit, frame[:500].to_csv(index=False).encode(), CSV
    yield (
        "/fit, CSV; 100 × 10,000",
        1.5,
        fit,
        frame_of(*problem(100, 10_000)).to_csv(index=False).encode(),
        CSV,
    )
    yield "/fit, Parquet; 50,000 × 50", None, fit, frame.to_parquet(), PARQUET
    yield (
        "/fit, JSON records; 10,000 × 50",
        2,
        fit,
        json.dumps({"data": frame[:10_000].to_dict("records")}).encode(),
        JSON,
    )
    frame[:3000].to_excel(book, index=False)
    yield "/fit, xlsx; 3,000 × 50", None, fit, book.getvalue(), XLSX
    extra = as_arrow(frame.assign(extra=np.random.default_rng(0).uniform(1, 9, len(y))))
    yield "lasso /cv, weights; 50,000 × 50", 2, f"{lasso}&weight_column=extra", extra, ARROW
    yield "lasso /cv, time folds; 50,000 × 50", 2, f"{lasso}&time_column=extra", extra, ARROW
    narrow = as_arrow(frame_of(*problem(20_000, 8)))
    yield (
        "lasso /cv, degree 3 with cross terms; 20,000 × 8",
        2,
        f"{lasso}&degree=3&interactions=true",
        narrow,
        ARROW,
    )
    table = as_arrow(frame[:5000])
    yield "/learning-curve; 5,000 × 50", 2, "/learning-curve?target=y", table, ARROW
    yield "/bias-variance, 200 resamples; 5,000 × 50", 5, "/bias-variance?target=y", table, ARROW
    yield "the same with ridge", 5, "/bias-variance?target=y&method=ridge&alpha=0.1", table, ARROW


def fitting(folder):
    yield ["Request", *HEADING]
    with Server(folder) as server, plain_service() as plain:
        for label, target, *request in fitting_work():
            ours, theirs = request_time(server.api, *request), request_time(plain, *request)
            yield [label, duration(ours), duration(theirs), *verdict(theirs / ours, target)]


def per_second(client, path, body, seconds=3):
    """With eight requests in flight."""
    wires, count, started = [Wire(client) for _ in range(8)], 0, time.perf_counter()
    for wire in wires:
        wire.send(path, body)
    while (elapsed := time.perf_counter() - started) < seconds:
        for wire in wires:
            assert wire.receive()[0] == 200
            wire.send(path, body)
        count += len(wires)
    return count / elapsed


def mlserver_rate(folder, body):
    if (python := peer_program("mlserver")) is None:
        return None
    script = (
        "import joblib, numpy, sklearn.linear_model as linear; X = numpy.random.rand(99, 20); "
        f"joblib.dump(linear.LinearRegression().fit(X, X[:, 0]), '{folder}/model.joblib')"
    )
    subprocess.run([python, "-c", script], check=True)
    model = {
        "name": "m",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.joblib"},
    }
    (folder / "model-settings.json").write_text(json.dumps(model))

    def command(port):
        ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
        settings = {
            "parallel_workers": 0,
            "host": "127.0.0.1",
            "debug": False,
            "metrics_dir": str(folder),
            **ports,
        }
        (folder / "settings.json").write_text(json.dumps(settings))
        return [peer_program("mlserver", "mlserver"), "start", folder]

    with peer_service(command, "/v2/models/m/ready") as client:
        return per_second(client, "/v2/models/m/infer", body)


def predicting(folder):
    yield ["Request, 20 columns", *HEADING]
    X, y = problem(1_000_000, 20)
    tensor = json.dumps(
        {"inputs": [{"name": "X", "shape": [1, 20], "datatype": "FP64", "data": X[0].tolist()}]}
    ).encode()
    mlserver = mlserver_rate(folder, tensor)
    with Server(folder) as server, plain_service() as plain:
        clients = (server.api, plain)
        ids = [client.fit(X=X[:1000], y=y[:1000])["model_id"] for client in clients]

        def bodies(rows):
            return [json.dumps({"model_id": each, "X": X[:rows].tolist()}).encode() for each in ids]

        ours, theirs = (
            per_second(client, "/predict", body)
            for client, body in zip(clients, bodies(1), strict=True)
        )
        peers = f"{theirs:,.0f}; MLServer {mlserver:,.0f}" if mlserver else f"{theirs:,.0f}"
        yield [
            "one row, requests a second",
            f"{ours:,.0f}",
            peers,
            *verdict(ours / max(theirs, mlserver or 0), 3),
        ]
        if mlserver:
            ours = per_second(server.api, f"/v2/models/{ids[0]}/infer", tensor)
            yield [
                "one row by V2, requests a second",
                f"{ours:,.0f}",
                f"MLServer {mlserver:,.0f}",
                *verdict(ours / mlserver, 3),
            ]
        for rows in (1, 1000):
            ours, theirs = (
                request_time(client, "/predict", body)
                for client, body in zip(clients, bodies(rows), strict=True)
            )
            yield [
                f"{rows:,} as JSON",
                duration(ours),
                duration(theirs),
                *verdict(theirs / ours, None),
            ]
        frame = frame_of(X, y).drop(columns="y").round(5)
        for name, body, kind, target in (
            ("Arrow", as_arrow(frame), ARROW, 3),
            ("CSV", frame.to_csv(index=False).encode(), CSV, None),
        ):
            ours = request_time(server.api, f"/predict?model_id={ids[0]}", body, kind, kind)
            theirs = request_time(plain, f"/predict-file?model_id={ids[1]}", body, kind, kind)
            yield [
                f"a million as {name}, both ways",
                duration(ours),
                duration(theirs),
                *verdict(theirs / ours, target),
            ]
