"""A disk, a database or S3 that fails for a while gives a 503, and then works again."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import boto3
import pandas as pd
import psycopg
import pytest
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from sqlalchemy import make_url
from werkzeug import Response
from werkzeug.serving import make_server

from tests.conftest import need
from tests.jobs.test_jobs import ENDLESS, is_idle
from tests.oracles import problem as random_table
from tests.server import eventually, free_port, problem

LINE = {"X": [[0], [1], [2]], "y": [0, 1, 2]}
X, y = random_table(200_000, 3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=y)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=False)
    if mount.returncode:
        pytest.skip("needs the right to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_dataset_may_be_deleted_while_it_is_in_use(api):
    def use(dataset_id):
        return api.send_table("/cv", dataset_id=dataset_id, target="y", degree=3, method="lasso")

    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            made = api.ask(
                "/datasets", FRAME.to_parquet(), media_type="application/vnd.apache.parquet"
            )
            fits = [pool.submit(use, made["dataset_id"]) for _ in range(4)]
            assert fits[0].result().is_success or fits[1].result().is_success
            api.delete(f"/datasets/{made['dataset_id']}")
            assert {fit.result().status_code for fit in fits} <= {200, 404, 409}


def test_a_data_folder_that_cannot_be_written_is_a_503(servers, postgres, small_disk):
    server = servers(database_url=postgres, data_dir=small_disk).start()
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert server.api.refused("/datasets", "x,y\n1,2\n", 503)["code"] == "storage_unavailable"
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    assert server.api.ask("/datasets", "x,y\n1,2\n")["n_rows"] == 1


@pytest.mark.slow
def test_deleting_works_on_a_full_disk(servers, small_disk):
    api = servers(data_dir=small_disk).start().api
    model, dataset = api.fit(**LINE), api.ask("/datasets", "x,y\n1,2\n")
    with suppress(OSError), (small_disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))
    wide = random_table(300, 200)
    api.refused("/fit", status=503, X=wide[0], y=wide[1])
    assert api.delete(f"/models/{model['model_id']}").status_code == 204
    assert api.delete(f"/datasets/{dataset['dataset_id']}").status_code == 204
    assert api.get("/models").json()["total"] == 0


@pytest.mark.slow
def test_a_request_that_outlasts_the_drain_gets_a_503(servers):
    server = servers(drain_seconds=1).start()
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(server.api.send_table, "/cv", **ENDLESS)
        eventually(lambda: not is_idle(server))
        server.process.terminate()
        assert problem(fit.result(), 503)["code"] == "cancelled"
    server.process.wait(10)


@pytest.mark.slow
def test_the_documented_backup_works_on_a_busy_server(servers, tmp_path):
    need(shutil.which("sqlite3"), "sqlite3")
    manual = (Path(__file__).parents[2] / "docs/operating.md").read_text()
    command = re.search(r"`(sqlite3 [^`]*)`", manual)[1]
    api, done = servers(data_dir=tmp_path / "ridgeline-data").start().api, threading.Event()

    def write():
        while not done.is_set():
            api.fit(**LINE)

    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write) for _ in range(3)]
        try:
            for _ in range(40):
                (tmp_path / "copy.db").unlink(missing_ok=True)
                stored = api.get("/models").json()["total"]
                subprocess.run(command, shell=True, cwd=tmp_path, check=True)
        finally:
            done.set()
    assert [writer.result() for writer in writers] == [None] * 3
    restored = servers(folder="restored", database_url=f"sqlite:///{tmp_path}/copy.db").start()
    assert restored.api.get("/models").json()["total"] >= stored > 0


@contextmanager
def pgbouncer(url):
    """The URL of the same database through a pool of two connections, shared by transaction."""
    program = need(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "pgbouncer")
    url, port = make_url(url), free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        config.write(
            f"[databases]\n* = host={url.host} port={url.port} user={url.username}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        config.flush()
        Path(config.name).chmod(0o644)
        user = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.
        process = subprocess.Popen([program, "-q", config.name], user=user)

        def listens():
            with closing(socket.socket()) as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listens)
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)
        finally:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_pgbouncer_in_transaction_mode(servers, postgres):
    with pgbouncer(postgres) as url, ThreadPoolExecutor(8) as pool:
        api = servers(database_url=url).start().api

        def use(_):
            version = api.fit(**LINE, name="pooled")["version"]
            assert api.predict(f"pooled:{version}", X=[[3]])["predictions"] == pytest.approx([3])
            return version

        assert sorted(pool.map(use, range(120))) == list(range(1, 121))
        assert api.await_job(api.job("/fit", **LINE))["status"] == "succeeded"


def test_connections_left_read_only_by_a_failover_are_replaced(servers, postgres):
    api, name = servers(database_url=postgres).start().api, make_url(postgres).database
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert api.get("/models").is_success
        assert api.refused("/fit", status=503, **LINE)["code"] == "storage_unavailable"
        assert api.get("/health/ready").status_code == 503
        assert api.get("/models").is_success
        admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert api.fit(**LINE)["model_id"]
    assert api.get("/health/ready").is_success


class SlowingStore:
    """S3 on loopback, which answers `SlowDown` to the next `refusals` reads of data."""

    def __init__(self):
        self.refusals, self.store = 0, DomainDispatcherApplication(create_backend_app)
        self.server = make_server("127.0.0.1", 0, self, threaded=True)
        self.url = f"http://127.0.0.1:{self.server.port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def __call__(self, environ, start_response):
        if self.refusals and environ.get("HTTP_RANGE", "").startswith("bytes=4-"):
            self.refusals -= 1
            error = "<Error><Code>SlowDown</Code><Message>Slow down</Message></Error>"
            return Response(error, 503, mimetype="application/xml")(environ, start_response)
        return self.store(environ, start_response)

    def close(self):
        self.server.shutdown()
        self.server.server_close()


@pytest.mark.slow
def test_s3_that_asks_to_slow_down_is_tried_again(servers):
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    with (
        closing(SlowingStore()) as store,
        closing(boto3.client("s3", "us-east-1", endpoint_url=store.url, **keys)) as s3,
    ):
        s3.create_bucket(Bucket="slow")
        s3.put_object(Bucket="slow", Key="a.parquet", Body=FRAME[:20_000].to_parquet())
        env = {key.upper(): value for key, value in keys.items()} | {
            "AWS_ENDPOINT_URL": store.url,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        api = servers(data_roots="s3://slow", env=env).start().api
        request = {"target": "y", "dataset_id": api.ask("/datasets", uri="s3://slow")["dataset_id"]}
        store.refusals = 3
        assert api.fit(**request)["model_id"]
        assert store.refusals == 0
        store.refusals = 10**6
        assert api.refused("/fit", status=503, **request)["code"] == "storage_unavailable"
        job = api.job("/fit", **request)
        eventually(lambda: api.get(f"/jobs/{job}").json()["attempts"] == 2)
        store.refusals = 0
        assert api.await_job(job)["status"] == "succeeded"
