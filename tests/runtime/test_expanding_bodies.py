"""No small request takes more memory or time than it is allowed. A new route belongs here."""

import re
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.oracles import problem
from tests.runtime import expanding
from tests.server import Server, plain

LIMIT, DEADLINE = 256 << 20, 2
FITTING = ["/fit", "/cv", "/learning-curve", "/bias-variance"]
TABLE_ROUTES = {route: {"target": "y"} for route in FITTING} | {
    "/predict": {"model_id": "line", "interval": 0.9, "explain": True},
    "/evaluate": {"model_id": "line", "compare_to": "line"},
    "/datasets": {},
}
OTHER_ROUTES = [
    "/models/import",
    "/v2/models/{name}/infer",
    "/v2/models/{name}/versions/{version}/infer",
]
PRODUCTS = {"interactions": True}
# Rows, columns, and options that multiply the work.
SMALL_TABLES = {
    "high powers": (100, 4, {"degree": 30, "method": "ridge", "alpha": 1} | PRODUCTS),
    "many terms": (300, 20, {"degree": 4, "method": "lasso"} | PRODUCTS),
    "a large square": (2500, 12, {"degree": 4, "method": "ols"} | PRODUCTS),
    "many refits": (
        300,
        20,
        {"degree": 3, "method": "elastic_net", "folds": "loo", "n_alphas": 1000} | PRODUCTS,
    ),
    "long paths": (1500, 20, {"degree": 2, "method": "lasso", "n_alphas": 1000} | PRODUCTS),
    "many curves": (3000, 150, {"method": "additive"}),
    "many curves and folds": (2000, 60, {"method": "auto", "folds": 50}),
    "many folds": (2000, 10, {"degree": 2, "method": "ridge", "folds": 1000} | PRODUCTS),
}


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    limits = dict.fromkeys(["fit_timeout_seconds", "job_timeout_seconds"], DEADLINE)
    with Server(tmp_path_factory.mktemp("limited"), max_memory_bytes=LIMIT, **limits) as server:
        server.api.fit(
            data=[{"x": x, "y": y} for x, y in expanding.PERIOD], target="y", name="line"
        )
        server.at_start = memory(server, "VmRSS")
        yield server


def memory(server, measure):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{measure}:\s*(\d+) kB", status)[1]) << 10


@contextmanager
def within_limits(server, seconds):
    """The block's request takes no more memory than allowed, and stops a second after `seconds`."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # Forgets the earlier peak.
    started, process = time.monotonic(), psutil.Process(server.process.pid)
    yield
    while True:
        assert time.monotonic() - started < seconds + 1
        if process.cpu_percent(0.1) < 30:
            break
    growth = memory(server, "VmHWM") - server.at_start
    assert growth <= 1.25 * LIMIT, f"grew by {growth >> 20} MB"


def assert_bounded(server, route, request, leaves=True):
    with within_limits(server, DEADLINE):
        started = time.monotonic()
        with server.api.stream("POST", route, **request) as reply:
            took = time.monotonic() - started
            if not reply.is_success:
                text = reply.read().decode()
                assert reply.status_code in (413, 422) or "deadline_exceeded" in text, text
    if leaves and took > 1:
        with within_limits(server, 0.5), suppress(httpx.ReadTimeout):
            server.api.post(route, timeout=httpx.Timeout(30, read=0.5), **request)


def sent(body, media_type, headers, **params):
    assert len(body) < 1 << 20
    return {"content": body, "headers": {"content-type": media_type} | headers, "params": params}


def test_every_route_that_takes_a_body_is_here(api):
    paths = api.get("/openapi.json").json()["paths"]
    assert {path for path in paths if "post" in paths[path]} == {*TABLE_ROUTES, *OTHER_ROUTES}


@pytest.mark.parametrize("name", expanding.TABLES)
@pytest.mark.slow
def test_a_table_that_expands(limited, name):
    for route in TABLE_ROUTES:
        print(route)
        assert_bounded(limited, route, sent(*expanding.table(name), **TABLE_ROUTES[route]))


@pytest.mark.parametrize("name", SMALL_TABLES)
@pytest.mark.slow
def test_options_that_multiply_the_work(limited, name):
    n, d, options = SMALL_TABLES[name]
    X, y = problem(n, d)
    for route in FITTING:
        print(route)
        own = {"resamples": 5000} if route == "/bias-variance" else {}
        schema = limited.api.get("/openapi.json").json()
        body = schema["paths"][route]["post"]["requestBody"]["content"]["application/json"]
        taken = schema["components"]["schemas"][body["schema"]["$ref"].split("/")[-1]]["properties"]
        own |= {key: value for key, value in options.items() if key in taken}
        assert_bounded(limited, route, {"json": plain({"X": X.round(2), "y": y} | own)})


@pytest.mark.parametrize("route", OTHER_ROUTES)
@pytest.mark.slow
def test_other_json_that_expands(limited, route):
    route = route.format(name="line", version=1)
    for body in (expanding.tensors(1_000_000), expanding.tensors(30_000_000)):
        assert_bounded(limited, route, sent(*body))
    assert_bounded(limited, route, sent(*expanding.table("json of nothing")))


@pytest.mark.parametrize("route", ["uploads", "models/line/files/score", "models/line/files/check"])
def test_a_file_that_expands_on_a_page(limited, route):
    request = sent(*expanding.table("form")) | {"follow_redirects": True}
    with within_limits(limited, DEADLINE):
        assert limited.api.post(f"/ui/{route}", **request).status_code in (200, 413, 503)


def test_a_job_is_held_to_the_same_limits(limited):
    body, media_type, _ = expanding.table("parquet")
    with within_limits(limited, DEADLINE):
        job = limited.api.job("/cv", body, media_type=media_type, target="y")
        assert limited.api.await_job(job)["error"]["status"] == 413


def test_a_polynomial_too_large_to_write_out_is_refused_at_once(api):
    X, y = problem(100, 4)
    assert api.refused("/fit", status=413, X=X, y=y, **SMALL_TABLES["high powers"][2])


@pytest.mark.slow
def test_a_reply_larger_than_the_memory_is_sent_whole(servers):
    server = servers(max_memory_bytes=LIMIT).start()
    server.api.fit(X=[[1], [2], [4], [5]], y=[1, 3, 2, 7], feature_names=["x"], name="line")
    before = memory(server, "VmRSS")
    request = sent(*expanding.table("parquet"), model_id="line", interval=0.9)
    request["headers"]["accept"] = "text/csv"
    with server.api.stream("POST", "/predict", **request) as reply:
        assert sum(piece.count(b"\n") for piece in reply.iter_bytes()) == 10_000_001
        assert reply.num_bytes_downloaded > LIMIT
    assert memory(server, "VmHWM") - before < LIMIT
