"""The hardware and the versions."""

import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import psutil
from threadpoolctl import threadpool_info

from benchmarks.common import peer_program
from service.runtime.threads import CORES


def printed(*command):
    return (
        subprocess.run(command, capture_output=True, text=True).stdout.strip()
        if command[0]
        else "missing"
    )


def describe(_):
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    yield ["", "Measured on"]
    memory = f"{psutil.virtual_memory().total / 2**30:.0f} GiB"
    processor = model[1] if model else platform.machine()
    yield ["Machine", f"{processor}, {CORES} cores, {memory}, {platform.system()}"]
    ours = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "pyarrow", "fastapi")
    )
    yield [
        "Ridgeline",
        f"Python {platform.python_version()}, {ours}; OpenBLAS for {blas['architecture']}",
    ]
    peers = {name: version(name) for name in ("scikit-learn", "pandas")}
    peers["glmnet"] = printed(
        peer_program("r", "Rscript"), "-e", 'cat(format(packageVersion("glmnet")))'
    )
    for environment, name in (
        ("adelie",) * 2,
        ("glum",) * 2,
        ("boosting", "lightgbm"),
        ("boosting", "interpret-core"),
        ("mlserver",) * 2,
        ("cluster", "pyspark"),
        ("cluster", "dask-ml"),
    ):
        script = f"from importlib.metadata import version; print(version('{name}'))"
        peers[name] = printed(peer_program(environment), "-c", script)
    yield ["Peers", ", ".join(f"{name} {number}" for name, number in peers.items())]
