"""Datasets fitted on a Dask cluster."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from tests.datasets.streamed import (
    OUTCOMES,
    REQUESTS,
    N,
    assert_same,
    assert_same_family,
    write_parts,
)
from tests.oracles import PARQUET
from tests.server import Server, eventually, free_port, problem


@pytest.fixture(scope="module")
def on_dask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        Server(folder, data_roots=folder, dask_scheduler=cluster.scheduler_address) as server,
    ):
        uri = write_parts(folder / "parts", cuts=range(0, N + 1, 1500))
        yield server.api, server.api.ask("/datasets", uri=uri)["dataset_id"], client


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("name", REQUESTS)
@pytest.mark.slow
def test_dask_gives_the_in_memory_answer(on_dask, name):
    api, dataset_id, client = on_dask
    before = sum(tasks_run(client).values())
    assert_same(api, name, dataset_id)
    assert sum(tasks_run(client).values()) >= before + 48


@pytest.mark.parametrize("name", ["logistic", "clustered counts", "additive"])
@pytest.mark.slow
def test_other_families_run_on_dask(on_dask, name):
    api = on_dask[0]
    dataset = api.ask("/datasets", OUTCOMES.to_parquet(), media_type=PARQUET)
    assert_same_family(api, name, dataset["dataset_id"])


def test_a_worker_may_die_mid_fit(on_dask):
    api, dataset_id, client = on_dask
    victim, pid = next(iter(client.run(os.getpid).items()))
    before = tasks_run(client)[victim]
    with ThreadPoolExecutor(1) as pool:
        fit = pool.submit(assert_same, api, "maps", dataset_id)
        eventually(lambda: tasks_run(client)[victim] > before)
        assert not fit.done()
        os.kill(pid, signal.SIGKILL)
        fit.result()


@pytest.mark.slow
def test_an_unreachable_scheduler_is_a_503(servers):
    api = servers(dask_scheduler=f"tcp://127.0.0.1:{free_port()}").start().api
    dataset_id = api.ask("/datasets", "x,y\n1,2\n2,3\n3,5\n")["dataset_id"]
    assert (
        problem(api.send_table("/fit", dataset_id=dataset_id, target="y"), 503)["code"]
        == "cluster_unavailable"
    )
    api.refused("/datasets", status=403, uri="/")
