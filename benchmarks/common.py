"""Timing, memory, peers' processes, and how figures are written."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.peers.timing import best_time
from tests.server import Client, eventually, free_port

ROOT = Path(__file__).parents[1]
PEERS = ROOT / "benchmarks/peers"


def peer_program(environment, name="python"):
    path = ROOT / ".bench" / environment / "bin" / name
    return str(path) if path.exists() else shutil.which(name) if name == "Rscript" else None


def run_peer(program, script, *arguments, threads=1, patience=45):
    """What the peer printed as JSON; infinite seconds past `patience`; None if it cannot run."""
    if program is None:
        return None
    env = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    command = [program, PEERS / script, *map(str, arguments)]
    with subprocess.Popen(
        command,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            out, errors = process.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 9)
            return {"seconds": float("inf"), "patience": patience}
    if process.returncode:
        print(f"{script} failed: {errors[-300:]}", file=sys.stderr)
        return None
    return json.loads(out.splitlines()[-1])


@contextmanager
def peer_service(command, ready, env=None):
    """`command` takes the port to listen on."""
    port = free_port()
    process = subprocess.Popen(
        command(port),
        cwd=ROOT,
        env=os.environ | (env or {}),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    with Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False) as client:

        def is_up():
            with suppress(Exception):
                return client.get(ready).is_success

        try:
            eventually(is_up, 60)
            yield client
        finally:
            process.kill()
            process.wait()


def plain_service():
    arguments = ["-m", "uvicorn", "benchmarks.peers.plain_service:app", "--no-access-log", "--port"]
    return peer_service(lambda port: [sys.executable, *arguments, str(port)], "/docs")


class Wire:
    """One kept-alive connection with no client library in the way, which would take the time."""

    def __init__(self, client):
        self.socket = socket.create_connection(("127.0.0.1", client.base_url.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")

    def send(self, path, body, media_type="application/json", accept="*/*"):
        head = (
            f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: {media_type}\r\n"
            f"accept: {accept}\r\ncontent-length: {len(body)}\r\n\r\n"
        ).encode()
        for part in [head + body] if len(body) < 1 << 16 else [head, body]:
            self.socket.sendall(part)

    def receive(self):
        status, length = int(self.file.readline().split()[1]), 0
        while (line := self.file.readline()) != b"\r\n":
            if line.lower().startswith(b"content-length"):
                length = int(line.partition(b":")[2])
        return status, self.file.read(length)

    def ask(self, *request):
        self.send(*request)
        status, body = self.receive()
        assert status < 300, body[:300]
        return body


def request_time(client, *request):
    return best_time(lambda: Wire(client).ask(*request))[0]


@contextmanager
def watching_memory(server):
    """Yields a dict whose `start` and `peak` are the server's resident bytes."""
    process, done = psutil.Process(server.process.pid), threading.Event()
    seen = dict.fromkeys(["start", "peak"], process.memory_info().rss)

    def watch():
        while not done.is_set():
            seen["peak"] = max(seen["peak"], process.memory_info().rss)
            time.sleep(0.002)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def verdict(ratio, target):
    """The ratio and its target, marked if it is missed."""
    shown = f"{ratio:.2g}×" if ratio < 10 else f"{ratio:.0f}×"
    return [
        shown,
        "" if target is None else f"{target:g}×" + ("" if ratio >= target else ", **missed**"),
    ]


def at_most(value, limit, show):
    return [show(value), show(limit) + ("" if value <= limit else ", **missed**")]
