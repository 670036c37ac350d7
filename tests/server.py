"""A real `ridgeline serve` in a process of its own, and a client that reads well in tests."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

COMMAND = [str(Path(sys.executable).with_name("ridgeline"))]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check, seconds=30):
    """The first true value of `check`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def plain(body):
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in body.items()}


class Client(httpx.Client):
    def send_table(self, route, file=None, media_type="text/csv", headers=None, **options):
        """As JSON; or, given a file, as the raw body with the options in the query string."""
        if file is None:
            return self.post(route, json=plain(options), headers=headers)
        headers = {"content-type": media_type, **(headers or {})}
        return self.post(route, content=file, params=options, headers=headers)

    def ask(self, route, file=None, **options):
        reply = self.send_table(route, file, **options)
        assert reply.is_success, reply.text
        return reply.json()

    def fit(self, file=None, **options):
        return self.ask("/fit", file, **options)

    def cv(self, file=None, **options):
        return self.ask("/cv", file, **options)

    def predict(self, model, file=None, **options):
        reference = model if isinstance(model, str) else model["model_id"]
        return self.ask("/predict", file, model_id=reference, **options)

    def refused(self, route, file=None, status=422, **options):
        return problem(self.send_table(route, file, **options), status)

    def job(self, route, file=None, **options):
        return self.ask(route, file, headers={"prefer": "respond-async"}, **options)["job_id"]

    def await_job(self, job_id, statuses=("succeeded", "failed", "cancelled"), seconds=60):
        def reached():
            job = self.get(f"/jobs/{job_id}").json()
            return job["status"] in statuses and job

        return eventually(reached, seconds)


def problem(reply, status):
    assert reply.status_code == status, reply.text[:500]
    assert reply.headers["content-type"] == "application/problem+json"
    assert len(reply.content) < 1000
    return reply.json()


def codes(result):
    return [finding["code"] for finding in result["findings"]]


class Server:
    def __init__(self, folder, *arguments, command=COMMAND, env=None, **settings):
        self.folder, self.port = Path(folder), free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = [*command, "serve", "--port", str(self.port), *arguments]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RIDGELINE_")}
        settings = {"data_dir": self.folder / "data", **settings}
        own = {f"RIDGELINE_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
        self.env = inherited | own | (env or {})
        self.log = self.folder / f"{self.port}.log"
        self.api = Client(base_url=self.url, timeout=90, trust_env=False)

    def launch(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.arguments, env=self.env, cwd=self.folder, stdout=log, stderr=log,
                start_new_session=True,
            )  # fmt: skip
        return self

    def wait(self):
        def ready():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(httpx.TransportError):
                return self.api.get("/health/ready").is_success

        eventually(ready, 240)
        return self

    def start(self):
        return self.launch().wait()

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        self.kill()
        self.api.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()
