"""Clients that stall, trickle, leave or ask for much cost the others nothing."""

import json
import select
import socket
import time
from contextlib import ExitStack, suppress

import pytest

from tests.jobs.test_jobs import ENDLESS, QUICK, is_idle
from tests.runtime import expanding
from tests.server import Server, eventually, plain

LIMIT = 256 << 20


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    settings = {"max_memory_bytes": LIMIT, "client_timeout_seconds": 2, "keep_alive_seconds": 1}
    with Server(tmp_path_factory.mktemp("strict"), **settings) as server:
        server.api.fit(X=[[1], [2], [4], [5]], y=[1, 3, 2, 7], feature_names=["x"], name="line")
        yield server


@pytest.fixture
def connect():
    """Sends the start of a request, and leaves the connection open."""
    with ExitStack() as stack:

        def start(server, path, body=b"", length=None, media_type="application/json"):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30))
            head = (
                f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: {media_type}\r\n"
                f"content-length: {length or len(body)}\r\n\r\n"
            )
            client.sendall(head.encode() + body)
            return client

        yield start


def is_readable(client):
    return bool(select.select([client], [], [], 0)[0])


def read_to_the_end(client):
    size = 0
    with suppress(ConnectionError):
        while piece := client.recv(1 << 20):
            size += len(piece)
    return size


def assert_serves(api):
    assert api.predict("line", X=[[1]])["predictions"]
    assert api.fit(**QUICK)["model_id"]


@pytest.mark.slow
def test_stalled_uploads_hold_no_place_and_no_memory_and_are_cut_off(strict, connect):
    stalled = [connect(strict, "/fit", b"{", LIMIT - 1) for _ in range(70)]
    stalled += [connect(strict, "/datasets", b"x", 1000, "text/csv") for _ in range(70)]
    stalled.append(connect(strict, "/predict", b"{", 50))
    assert_serves(strict.api)
    assert [read_to_the_end(client) for client in stalled] == [0] * len(stalled)


@pytest.mark.slow
def test_a_trickle_is_cut_off_and_a_slow_line_is_not(strict, connect):
    body = json.dumps(plain(QUICK)).encode()
    trickle, slow = (connect(strict, "/fit", length=len(body)) for _ in range(2))
    step = len(body) // 10 + 1
    for at in range(0, len(body), step):
        time.sleep(0.4)
        slow.sendall(body[at : at + step])
        with suppress(ConnectionError):
            trickle.sendall(b" ")
    assert is_readable(trickle)
    assert read_to_the_end(trickle) == 0
    assert slow.recv(12) == b"HTTP/1.1 201"


@pytest.mark.slow
def test_a_connection_that_says_nothing_is_closed(strict):
    with socket.create_connection(("127.0.0.1", strict.port), 30) as client:
        assert read_to_the_end(client) == 0


@pytest.mark.slow
def test_a_client_that_stops_reading_is_cut_off(strict, connect):
    body, media_type, _ = expanding.table("parquet that fits")
    path = "/predict?model_id=line&interval=0.9"
    whole = len(strict.api.post(path, content=body, headers={"content-type": media_type}).content)
    stalled = [connect(strict, path, body, media_type=media_type) for _ in range(4)]
    eventually(lambda: all(map(is_readable, stalled)))
    assert_serves(strict.api)
    time.sleep(4.5)
    assert max(map(read_to_the_end, stalled)) < whole / 2


@pytest.mark.slow
def test_one_row_does_not_wait_for_large_predictions(server, connect):
    model = server.api.fit(X=[[1], [2], [4]], y=[1, 3, 2], feature_names=["x"])
    body, media_type, _ = expanding.table("parquet")
    path = f"/predict?model_id={model['model_id']}&interval=0.9"
    large = [connect(server, path, body, media_type=media_type) for _ in range(6)]
    for _ in range(20):
        assert server.api.predict(model, X=[[1]])["predictions"]
        assert server.api.predict(model, "x\n1\n")["predictions"]
    assert not any(map(is_readable, large))


@pytest.mark.slow
def test_waiting_clients_that_leave_free_their_places(servers, connect):
    server, body = servers().start(), json.dumps(plain(ENDLESS)).encode()
    running = connect(server, "/cv", body), connect(server, "/cv", body)
    eventually(lambda: not is_idle(server))
    waiting = [connect(server, "/cv", body) for _ in range(65)]
    eventually(lambda: any(map(is_readable, waiting)))
    assert server.api.refused("/fit", status=429, **QUICK)["code"] == "too_many_fits"
    for client in waiting:
        client.close()
    time.sleep(0.5)
    next_in_line = connect(server, "/fit", json.dumps(plain(QUICK)).encode())
    time.sleep(0.5)
    assert not any(map(is_readable, running))
    running[0].close()
    assert next_in_line.recv(12) == b"HTTP/1.1 201"


@pytest.mark.slow
def test_keep_alive_is_a_setting(strict, server, connect):
    short, usual = (connect(each, "/predict", b"{}") for each in (strict, server))
    assert read_to_the_end(short) > 0
    time.sleep(5)
    assert usual.recv(1 << 16).startswith(b"HTTP/1.1 422")
    assert not is_readable(usual)
