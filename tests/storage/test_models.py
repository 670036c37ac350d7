"""Stored models: names, aliases, export, retries and crashes, on both databases."""

import copy
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import make_url

from service.storage.database import Database
from service.storage.tables import metadata
from tests.oracles import columns_of, messy, problem
from tests.server import eventually
from tests.server import problem as refusal

LINE = {"X": [[0], [1], [2]], "y": [0, 1, 2]}
RICH = {
    "data": columns_of(messy(60)),
    "target": "y",
    "degree": 2,
    "test_fraction": 0.2,
    "feature_maps": {"w": {"kind": "spline"}},
}


def test_versions_aliases_and_retries(servers, database_url):
    api = servers(database_url=database_url).start().api
    with ThreadPoolExecutor(50) as pool:
        fits = list(pool.map(lambda k: api.fit(X=[[0], [1]], y=[0, k], name="m"), range(50)))
    assert sorted(model["version"] for model in fits) == list(range(1, 51))
    by_version = {model["version"]: model for model in fits}

    for version in (7, 9):
        assert api.put("/models/m/aliases/live", json={"version": version}).is_success
        assert api.predict("m@live", X=[[1]])["model_id"] == by_version[version]["model_id"]
    assert [api.predict(reference, X=[[1]])["version"] for reference in ("m", "m:3")] == [50, 3]
    assert api.get("/models/m:9").json() == by_version[9]
    refusal(api.delete("/models/m:9"), 409)
    refusal(api.put("/models/m/aliases/live", json={"version": 51}), 404)
    assert (
        api.delete("/models/m/aliases/live").status_code
        == api.delete("/models/m:9").status_code
        == 204
    )
    assert api.delete("/models/m:50").status_code == 204
    assert api.predict("m", X=[[1]])["version"] == 49
    assert api.fit(**LINE, name="m")["version"] == 51

    first, second = (api.get(f"/models?limit=30&offset={offset}").json() for offset in (0, 30))
    assert (first["total"], first["next_offset"], second["next_offset"]) == (49, 30, None)
    assert len({entry["model_id"] for entry in first["models"] + second["models"]}) == 49

    key = {"idempotency-key": "once"}
    with ThreadPoolExecutor(8) as pool:
        retries = list(pool.map(lambda _: api.fit(**LINE, name="m", headers=key), range(8)))
    assert retries == [api.get("/models/m").json()] * 8
    assert retries[0]["version"] == 52
    assert (
        api.refused("/fit", **LINE, name="other", headers=key)["code"] == "idempotency_key_reused"
    )

    odd = api.fit(data={"a\0b": [1, 2, 4], "y\0": [1, 2, 3]}, target="y\0")
    assert api.get(f"/models/{odd['model_id']}").json() == odd
    for route in ("models", "jobs", "datasets"):
        refusal(api.get(f"/{route}/a%00b"), 404)


def test_a_retried_form_is_the_same_request(api):
    form = {
        "files": {"file": b"x,y\n1,2\n2,5\n"},
        "data": {"target": "y"},
        "headers": {"idempotency-key": "form"},
    }
    assert (
        api.post("/fit", **form).json()["model_id"] == api.post("/fit", **form).json()["model_id"]
    )


@pytest.mark.slow
def test_four_processes_start_on_an_empty_database(servers, database_url):
    started = [servers(database_url=database_url).launch() for _ in range(4)]
    assert [server.wait().api.fit(**LINE, name="m")["version"] for server in started] == [
        1,
        2,
        3,
        4,
    ]


def test_migrations_give_the_declared_schema(tmp_path, database_url):
    database = Database(database_url or f"sqlite:///{tmp_path}/schema.db")
    database.migrate()
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    database.engine.dispose()


def crash_repeatedly(server, rounds):
    """Kill the server under load; return how many acknowledged models and jobs it still has."""
    X, y = problem(200, 10)
    api, predicted, jobs, stop = server.api, {}, [], threading.Event()

    def load(seed):
        while not stop.is_set():
            with suppress(httpx.TransportError):
                model_id = api.fit(X=X, y=y + seed, method="lasso")["model_id"]
                predicted[model_id] = None
                predicted[model_id] = api.predict(model_id, X=X[:5])["predictions"]
                jobs.append(api.job("/cv", X=X, y=y, name="job"))
            time.sleep(0.02)

    with ThreadPoolExecutor(3) as pool:
        loads = [pool.submit(load, seed) for seed in range(3)]
        try:
            for _ in range(rounds):
                server.start()
                eventually(lambda enough=len(jobs) + 4: len(jobs) >= enough)  # noqa: B008
                server.kill()
        finally:
            stop.set()
        for each in loads:
            each.result()
    server.start()
    for model_id, predictions in predicted.items():
        assert predictions in (None, api.predict(model_id, X=X[:5])["predictions"])
    versions = [api.await_job(job)["result"]["model"]["version"] for job in jobs]
    assert len(set(versions)) == len(jobs)
    return len(predicted), len(jobs)


@pytest.mark.slow
def test_nothing_acknowledged_is_lost_to_kill_9(servers, database_url):
    server = servers(database_url=database_url, job_lease_seconds=2)
    rounds = 20
    print("models and jobs kept:", kept := crash_repeatedly(server, rounds))
    assert min(kept) >= 4 * rounds


def test_replicas_share_models_and_datasets(servers, postgres):
    started = [servers(folder=name, database_url=postgres).launch() for name in "ab"]
    one, other = (server.wait().api for server in started)
    dataset_id = one.ask("/datasets", **LINE)["dataset_id"]
    for _ in range(2):
        other.fit(dataset_id=dataset_id, target="y", name="m")
    for version in (1, 2):
        other.put("/models/m/aliases/live", json={"version": version})
        eventually(lambda version=version: one.predict("m@live", X=[[1]])["version"] == version, 5)
    one.predict("m:1", X=[[1]])
    other.delete("/models/m:1")
    eventually(lambda: one.send_table("/predict", model_id="m:1", X=[[1]]).status_code == 404, 5)


class Cable:
    """A loopback relay to the test database that can be cut."""

    def __init__(self, url):
        self.target, self.connected, self.ends = (url.host, url.port), True, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.set(host="127.0.0.1", port=self.listener.getsockname()[1]).render_as_string(
            False
        )
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                if not self.connected:
                    near.close()
                    continue
                self.ends += [near, far := socket.create_connection(self.target)]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.relay, args=pair, daemon=True).start()

    def relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def cut(self):
        self.connected = False
        for end in self.ends:
            with suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


def assert_outage_then_recovery(api, mend):
    for reply in (
        api.send_table("/fit", **LINE),
        api.send_table("/fit", headers={"prefer": "respond-async"}, **LINE),
    ):
        assert refusal(reply, 503)["code"] == "storage_unavailable"
        assert reply.headers["retry-after"]
    assert api.get("/health/live").is_success
    mend()
    assert api.await_job(api.job("/fit", **LINE))["status"] == "succeeded"
    assert api.get("/models").json()["total"] == 2


def test_a_database_outage_is_a_503_and_passes(servers, postgres):
    cable = Cable(make_url(postgres))
    with cable.listener:
        server = servers(database_url=cable.url).start()
        server.api.fit(**LINE)
        cable.cut()
        assert server.api.get("/health/ready").status_code == 503
        assert_outage_then_recovery(server.api, lambda: setattr(cable, "connected", True))
        server.kill()
        cable.cut()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_is_a_503_and_passes(servers):
    server = servers().start()
    server.api.fit(**LINE)

    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(1)
    server.api.refused("/datasets", "x,y\n1,2\n", 503)
    assert_outage_then_recovery(server.api, lambda: limit_files(resource.RLIM_INFINITY))


@pytest.mark.parametrize("method", ["ols", "lasso"])
def test_an_export_imports_whole(api, method):
    model = api.fit(**RICH, method=method)
    exported = api.get(f"/models/{model['model_id']}/export").json()
    twin = api.post("/models/import?name=twin", json=exported).json()
    label = dict.fromkeys(["model_id", "name", "version", "created_at"])
    assert twin | label == model | label
    asked = {"data": RICH["data"], "interval": 0.8, "explain": True}
    assert api.predict(twin, **asked) | label == api.predict(model, **asked) | label


def leaves(node, path=()):
    yield path
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node[:1])
        if isinstance(node, list)
        else ()
    )
    for key, child in children:
        yield from leaves(child, (*path, key))


@pytest.mark.parametrize("method", ["ols", "lasso"])
def test_a_tampered_export_is_refused_or_harmless(api, method):
    exported = api.get(f"/models/{api.fit(**RICH, method=method)['model_id']}/export").json()
    refused = 0
    for *parents, last in list(leaves(exported))[1:]:
        for value in (-1, 10**6, [], 1e308):
            node = tampered = copy.deepcopy(exported)
            for key in parents:
                node = node[key]
            node[last] = value
            reply = api.post("/models/import", json=tampered)
            assert reply.status_code in (201, 422), (parents, last, value)
            refused += reply.status_code == 422
            if reply.is_success:
                asked = {
                    "model_id": reply.json()["model_id"],
                    "data": RICH["data"],
                    "interval": 0.5,
                    "explain": True,
                }
                assert api.send_table("/predict", **asked).status_code in (200, 422), (
                    parents,
                    last,
                    value,
                )
    assert refused > 200
