"""The client beside a raw request, /evaluate beside /predict, and the report."""

import os
from functools import partial
from pathlib import Path

import polars as pl

import ridgeline
from benchmarks.common import at_most, duration, request_time
from benchmarks.peers.timing import best_time
from benchmarks.requests import CSV, frame_of
from tests.oracles import ARROW, as_arrow, problem
from tests.server import Server


def ratio(label, own, other, limit):
    return [label, duration(own), duration(other), *at_most(own / other, limit, "{:.2f}×".format)]


def measure(folder):
    yield ["A million rows by 20 columns", "Time", "The other's", "Ratio", "Limit"]
    frame = frame_of(*problem(1_000_000, 20)).round(5)
    frame.to_csv(path := folder / "rows.csv", index=False)
    arrow, text = as_arrow(frame), path.read_bytes()
    with Server(folder) as server, ridgeline.Client(str(server.api.base_url)) as client:

        def raw(route, model, body, kind):
            accept = kind if route == "predict" else "*/*"
            return request_time(
                server.api, f"/{route}?model_id={model.model_id}", body, kind, accept
            )

        def timed(call, *arguments):
            return best_time(lambda: call(*arguments))[0]

        line = client.fit(frame[:5000], "y")
        for kind, table in (("pandas", frame), ("Polars", pl.from_pandas(frame))):
            label = f"The client's `predict` from {kind}, over raw Arrow"
            yield ratio(label, timed(line.predict, table), raw("predict", line, arrow, ARROW), 1.2)
        yield ratio(
            "The client's `predict` from a CSV file, over raw CSV",
            timed(line.predict, path),
            raw("predict", line, text, CSV),
            1.2,
        )
        yield ratio(
            "The client's `fit` from pandas, over raw Arrow",
            timed(client.fit, frame, "y"),
            request_time(server.api, "/fit?target=y", arrow, ARROW),
            1.2,
        )
        curves = client.fit(frame[:5000], "y", method="additive")
        for label, *request in (
            ("linear, Arrow", line, arrow, ARROW),
            ("linear, CSV", line, text, CSV),
            ("additive, Arrow", curves, arrow, ARROW),
        ):
            times = (raw(route, *request) for route in ("evaluate", "predict"))
            yield ratio(f"/evaluate over /predict; {label}", *times, 2)


def reports(folder):
    yield ["Report", "Time", "Limit"]
    ames = Path(os.environ["RIDGELINE_REFERENCE_DATA"], "accuracy/ames.csv").read_bytes()
    X, y = problem(500, 400)
    with Server(folder) as server:
        api = server.api
        for label, model in (
            ("Ames, additive", api.fit(ames, target="Sale_Price", method="additive")),
            ("400 columns, lasso", api.fit(X=X, y=y, method="lasso")),
        ):
            seconds = best_time(partial(api.get, f"/models/{model['model_id']}/report"))[0]
            yield [label, *at_most(seconds, 1, duration)]
