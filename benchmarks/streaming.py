"""Twenty million rows by 50 columns, from Parquet on disk."""

import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.common import (
    at_most,
    duration,
    megabytes,
    peer_program,
    run_peer,
    verdict,
    watching_memory,
)
from benchmarks.peers.timing import best_time
from service.runtime.threads import CORES
from tests.server import Server

PARTS, PART_ROWS, COLUMNS = 40, 500_000, 50


def write_part(path):
    random = np.random.default_rng(int(path.stem))
    X = random.standard_normal((COLUMNS, PART_ROWS))
    y = np.linspace(1, 0.1, 10) @ X[:10] + random.standard_normal(PART_ROWS)
    pq.write_table(
        pa.table({f"x{j}": x for j, x in enumerate(X)} | {"y": y}), path, use_dictionary=False
    )


def read_once(paths):
    """The faster of two ways to decode every value on all cores and keep none."""

    def in_batches(path):
        return sum(len(batch) for batch in pq.ParquetFile(path).iter_batches(use_threads=False))

    with ThreadPoolExecutor(CORES) as pool:
        ways = (
            lambda: list(pool.map(in_batches, paths)),
            lambda: [len(pq.read_table(path)) for path in paths],
        )
        return min(best_time(way)[0] for way in ways)


def measure(folder):
    whole, tenth = folder / "whole", folder / "tenth"
    whole.mkdir()
    tenth.mkdir()
    paths = [whole / f"{part:03}.parquet" for part in range(PARTS)]
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_part, paths))
    for path in paths[: PARTS // 10]:
        (tenth / path.name).hardlink_to(path)
    reading = read_once(paths)
    yield ["", "Measured", "Target"]
    yield ["Reading the Parquet once", duration(reading), ""]
    with Server(folder / "server", data_roots=folder) as server, watching_memory(server) as memory:
        api, started = server.api, time.perf_counter()
        large = {"dataset_id": api.ask("/datasets", uri=str(whole))["dataset_id"], "target": "y"}
        yield [
            "Registering it, which checks every part",
            duration(time.perf_counter() - started),
            "",
        ]
        small = large | {"dataset_id": api.ask("/datasets", uri=str(tenth))["dataset_id"]}
        many, few = (
            best_time(lambda table=table: api.cv(**table, method="lasso"))[0]
            for table in (large, small)
        )
        single = best_time(lambda: api.fit(**large))[0]
    times = "{:.1f}×".format
    yield ["10-fold lasso /cv", duration(many), ""]
    yield ["… over the time to read once", *at_most(many / reading, 4, times)]
    yield ["… over its time on a tenth of the rows", *at_most(many / few, 11, times)]
    yield ["The server's peak memory", *at_most(memory["peak"], 1e9, megabytes)]
    yield ["One least-squares /fit", duration(single), ""]
    for library in ("spark", "dask-ml"):
        run = run_peer(
            peer_program("cluster"),
            "cluster_solvers.py",
            library,
            whole,
            threads=CORES,
            patience=120,
        )
        if run is None:
            yield [f"… against {library}", "it did not run", ""]
            continue
        seconds, bound = (run["patience"], "over ") if "patience" in run else (run["seconds"], "")
        ratio, target = verdict(seconds / single, 2)
        yield [f"… against {library}, {bound}{duration(seconds)}", bound + ratio, target]


def logistic(folder):
    """Five million rows, with the sign of y as a label."""
    for part in range(10):
        write_part(path := folder / f"{part:03}.parquet")
        table = pq.read_table(path)
        pq.write_table(
            table.set_column(COLUMNS, "y", pc.greater(table["y"], 0)), path, use_dictionary=False
        )
    yield ["", "Measured", "Target"]
    with (
        TemporaryDirectory() as home,
        Server(home, data_roots=folder) as server,
        watching_memory(server) as memory,
    ):
        api = server.api
        dataset_id, started = (
            api.ask("/datasets", uri=str(folder))["dataset_id"],
            time.perf_counter(),
        )
        job = api.await_job(
            api.job("/cv", dataset_id=dataset_id, target="y", method="lasso"), seconds=1800
        )
        assert job["status"] == "succeeded", job
        yield ["10-fold logistic lasso /cv, as a job", duration(time.perf_counter() - started), ""]
    yield ["The server's peak memory", *at_most(memory["peak"], 1e9, megabytes)]
