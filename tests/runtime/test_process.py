"""Workers, the container's limits, and the cache of compiled kernels."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import service
from service.runtime.container import usable_cores, usable_memory
from tests.server import eventually

GROUPS = {
    "v2": (
        "0::/pod/box",
        {
            "pod/cpu.max": "50000 100000",
            "pod/box/cpu.max": "max 100000",
            "pod/box/memory.max": "123456",
        },
    ),
    "v1": (
        "4:memory:/docker/box\n3:cpu,cpuacct:/docker/box",
        {
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "123456",
        },
    ),
    "no limit": (
        "0::/\n3:cpu:/",
        {
            "cpu.max": "max 100000",
            "memory.max": "max",
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_cores_and_memory_are_the_containers(tmp_path, kind):
    membership, files = GROUPS[kind]
    for name, text in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    found = [usable(tmp_path, tmp_path / "self") for usable in (usable_cores, usable_memory)]
    machine = [len(os.sched_getaffinity(0)), psutil.virtual_memory().total]
    assert found == (machine if kind == "no limit" else [1, 123456])


@pytest.mark.slow
def test_workers_end_with_their_supervisor(servers):
    server = servers("--workers", "2").start()
    server.api.close()
    server.process.kill()

    def port_is_free():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server.port)) != 0

    assert eventually(port_is_free)


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    package = tmp_path / "service"
    shutil.copytree(
        Path(service.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    head = "from service.runtime.kernels import INT, kernel\n"
    (package / "outer.py").write_text(
        f"{head}from service import inner\n@kernel(INT)\ndef twice(n):\n    return 2 * "
        "inner.step(n)\n"
    )

    def answer_with(step):
        (package / "inner.py").write_text(f"{head}@kernel()\ndef step(n):\n    return n + {step}\n")
        script = "from service.outer import twice; print(twice(0), len(twice.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path).split()

    assert [answer_with(step) for step in (1, 1, 2)] == [[b"2", b"0"], [b"2", b"1"], [b"4", b"0"]]
