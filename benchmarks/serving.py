"""Start-up, memory, growth with size, and behaviour under load."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from benchmarks.common import Wire, at_most, duration, megabytes, request_time, watching_memory
from benchmarks.requests import CSV, JSON, frame_of, messy_csv
from benchmarks.solvers import shaped
from tests.oracles import ARROW, as_arrow, problem
from tests.server import Server

LASSO = "/cv?target=y&method=lasso"
CALLERS = 10


def measure(folder):
    yield ["", "Measured", "Limit"]
    with Server(folder):
        pass
    started = time.perf_counter()
    with Server(folder):
        yield ["Warm start to ready", *at_most(time.perf_counter() - started, 3, duration)]
    X, y = shaped("tall")
    tall = {
        "Arrow": (as_arrow(frame_of(X, y)), ARROW),
        "CSV": (frame_of(X, y).round(6).to_csv(index=False).encode(), CSV),
        "JSON": (json.dumps({"X": X.round(6).tolist(), "y": y.tolist()}).encode(), JSON),
    }
    for name, (body, kind) in tall.items():
        memory, _ = cost(folder, LASSO, body, kind)
        limit = len(body) + 2 * X.nbytes
        yield [
            f"Memory growth, tall lasso /cv from {name}",
            *at_most(memory["peak"] - memory["start"], limit, megabytes),
        ]
    levels = messy_csv(200_000, 1, 5000)
    for name, options in (
        ("least squares", ""),
        ("ridge", "&method=ridge&alpha=0.1"),
        ("cross-validated lasso", "&method=lasso"),
    ):
        memory, seconds = cost(folder, f"/fit?target=y{options}", levels, CSV)
        yield [
            f"Peak memory, 5,000 levels on 200,000 rows, {name} ({duration(seconds)})",
            *at_most(memory["peak"], 3e9, megabytes),
        ]
    with Server(folder) as server:
        few, many = (request_time(server.api, LASSO, messy_csv(n), CSV) for n in (50_000, 500_000))
        yield [
            "Time for 500,000 rows over that for 50,000, with categories",
            *at_most(many / few, 12, "{:.1f}×".format),
        ]
        yield [
            "One-row /predict among large fits, 99th percentile",
            *at_most(tail_latency(server, large_fits(tall)), 0.05, duration),
        ]
    # The stalled clients must stay for the whole run.
    with Server(folder, client_timeout_seconds=600) as server:
        yield [
            "The same, with 100 stalled uploads, 16 stalled downloads and 10 batch predictions too",
            *at_most(under_siege(server, large_fits(tall)), 0.05, duration),
        ]
    yield overload(folder, *tall["Arrow"])
    yield many_models(folder / "many")


def cost(folder, *request):
    with Server(folder) as server, watching_memory(server) as memory:
        started = time.perf_counter()
        Wire(server.api).ask(*request)
        return memory, time.perf_counter() - started


def tail_latency(server, loads):
    """Requests fall due every 5 ms and count from then, so a stall counts for all it delays.

    Each load is a request that another client repeats meanwhile. None may be refused.
    """
    model = server.api.fit(X=[[0], [1]], y=[0, 1])
    body, done = json.dumps({"model_id": model["model_id"], "X": [[1]]}).encode(), threading.Event()

    def repeat_until_done(load):
        while not done.is_set():
            Wire(server.api).ask(*load)

    def caller(turn):
        wire, delays = Wire(server.api), []
        for due in started + 0.005 * np.arange(turn, 3000, CALLERS):
            time.sleep(max(0, due - time.perf_counter()))
            wire.ask("/predict", body)
            delays.append(time.perf_counter() - due)
        return delays

    with ThreadPoolExecutor(len(loads) + CALLERS) as pool:
        repeating, started = pool.map(repeat_until_done, loads), time.perf_counter() + 0.1
        try:
            delays = list(pool.map(caller, range(CALLERS)))
        finally:
            done.set()
        list(repeating)
    return np.percentile(delays, 99)


def large_fits(tall):
    X, y = problem(50_000, 50)
    bodies = [tall["Arrow"], tall["CSV"], (as_arrow(frame_of(*shaped("square"))), ARROW)]
    bodies.append((json.dumps({"X": X.tolist(), "y": y.tolist()}).encode(), JSON))
    return [(LASSO, *body) for body in bodies]


def under_siege(server, fits):
    """The tail latency beside stalled uploads, stalled downloads, batch predictions and fits."""
    X, y = problem(1_000_000, 5)
    server.api.fit(X=X[:1000], y=y[:1000], name="batch")
    table = as_arrow(frame_of(X, y).set_axis([*(f"x{at}" for at in range(1, 6)), "y"], axis=1))
    batch = ("/predict?model_id=batch&interval=0.9", table, ARROW)
    downloads = [Wire(server.api) for _ in range(16)]
    for wire in downloads:
        wire.send(*batch)
    for wire in downloads:
        assert wire.file.readline().split()[1] == b"200"
    uploads = [Wire(server.api) for _ in range(100)]
    for wire in uploads:
        wire.socket.sendall(
            b"POST /fit HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
            b"content-length: 1000000000\r\n\r\n{"
        )
    return tail_latency(server, [*fits, *[batch] * 10])


def overload(folder, body, kind):
    def status(_):
        wire = Wire(server.api)
        wire.send(LASSO, body, kind)
        return wire.receive()[0]

    with (
        Server(
            folder, max_running_fits=2, max_waiting_fits=2, max_memory_bytes=1_500_000_000
        ) as server,
        watching_memory(server) as memory,
        ThreadPoolExecutor(40) as pool,
    ):
        statuses = Counter(pool.map(status, range(40)))
    replies = ", ".join(f"{count} × {code}" for code, count in sorted(statuses.items()))
    return [
        f"Memory growth, 40 tall fits at once with room for 4 ({replies})",
        *at_most(memory["peak"] - memory["start"], 1.5e9, megabytes),
    ]


def many_models(folder):
    X, y = problem(50, 10)
    with Server(folder) as server:
        wire, table = Wire(server.api), json.dumps({"X": X.tolist(), "y": y.tolist()}).encode()
        ids = [json.loads(wire.ask("/fit", table))["model_id"] for _ in range(5000)]
        sizes = []
        for _ in range(20):
            for model_id in ids:
                wire.ask(
                    "/predict", json.dumps({"model_id": model_id, "X": X[:1].tolist()}).encode()
                )
            sizes.append(psutil.Process(server.process.pid).memory_info().rss)
    label = "Memory after 10,000 and after 100,000 predictions on 5,000 models"
    return [label, f"{megabytes(sizes[1])}, {megabytes(sizes[-1])}", "flat"]
