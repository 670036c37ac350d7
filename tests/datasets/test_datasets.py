"""Streamed and distributed answers equal the in-memory one."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import boto3
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from moto.server import ThreadedMotoServer
from numpy.testing import assert_allclose

from tests.oracles import PARQUET, messy, slopes
from tests.server import Server, eventually, free_port, problem

N = 24_000
random = np.random.default_rng(1)
FRAME = messy(N).assign(
    weight=random.integers(0, 3, N),
    day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, N), "D"),
    shop=random.integers(0, 40, N),
)
OUTCOMES = FRAME.assign(
    left=np.where(FRAME.y + random.normal(size=N) > 5, "yes", "no"),
    claims=random.poisson(np.exp(FRAME.y / 4 - 1)),
    price=np.exp(FRAME.y / 4),
    years=random.uniform(0.5, 2, N),
).drop(columns="y")
FRAME.loc[::97, "y"] = np.nan
FRAME.loc[N - 2, "city"] = "last"
REQUESTS = {
    "least squares": ("/fit", {"test_fraction": 0.2, "weight_column": "weight", "degree": 3}),
    "auto": (
        "/cv",
        {
            "n_alphas": 12,
            "weight_column": "weight",
            "categorical": ["shop"],
            "method": "elastic_net",
        },
    ),
    "time": (
        "/cv",
        {"method": "ridge", "time_column": "day", "test_from": "2024-10-01", "n_alphas": 12},
    ),
    "groups": ("/cv", {"method": "ols", "group_column": "shop", "test_fraction": 0.1}),
    "own folds": ("/cv", {"method": "ridge", "fold_column": "shop", "alphas": [1, 0.1]}),
    "maps": (
        "/cv",
        {"method": "ridge", "feature_maps": {"u": {"kind": "spline"}}, "folds": 3, "n_alphas": 12},
    ),
}


def write_parts(folder, frame=FRAME, cuts=(0, 5, 9000, 9001, 17_000, N)):
    folder.mkdir()
    for at in range(len(cuts) - 1):
        frame[cuts[at] : cuts[at + 1]].to_parquet(
            folder / f"part-{at:03}.parquet", row_group_size=2500, index=False
        )
    (folder / "_SUCCESS").touch()
    return str(folder)


def assert_same(api, name, dataset_id):
    route, options = REQUESTS[name]
    options = {"target": "y", **options}
    form = {
        key: str(value).replace("'", '"') if isinstance(value, dict) else value
        for key, value in options.items()
    }
    streamed, in_memory = (
        api.ask(route, dataset_id=dataset_id, **options),
        api.ask(route, FRAME.to_parquet(), media_type=PARQUET, **form),
    )
    if route == "/cv":
        assert_allclose(
            streamed["curves"][0]["mean_mse"], in_memory["curves"][0]["mean_mse"], rtol=1e-9
        )
        streamed, in_memory = streamed["model"], in_memory["model"]
    assert_allclose(slopes(streamed), slopes(in_memory), rtol=1e-9, atol=1e-13)
    for side, scores in in_memory["metrics"].items():
        assert streamed["metrics"][side] == (scores and pytest.approx(scores, rel=1e-9))
    rows = FRAME[:50].to_parquet()
    upper = [
        api.predict(model, rows, media_type=PARQUET, interval=0.9)["upper"]
        for model in (streamed, in_memory)
    ]
    assert_allclose(*upper, rtol=1e-9)


@pytest.fixture(scope="module")
def registered(server):
    return server.api.ask("/datasets", uri=write_parts(server.root / "parts"))


@pytest.mark.parametrize("name", REQUESTS)
def test_streaming_gives_the_in_memory_answer(api, registered, name):
    assert_same(api, name, registered["dataset_id"])


FAMILY_REQUESTS = {
    "logistic": {
        "target": "left",
        "method": "lasso",
        "n_alphas": 8,
        "folds": 3,
        "test_fraction": 0.2,
    },
    "clustered counts": {
        "target": "claims",
        "family": "poisson",
        "exposure_column": "years",
        "group_column": "shop",
    },
    "amounts over time": {
        "target": "price",
        "family": "gamma",
        "time_column": "day",
        "weight_column": "weight",
    },
    "robust": {"target": "price", "interactions": True},
    "additive": {
        "target": "price",
        "method": "auto",
        "features": ["u", "v", "city", "day"],
        "folds": 3,
    },
    "log": {"target": "price", "target_transform": "log", "method": "ridge", "n_alphas": 8},
}


def assert_same_family(api, name, dataset_id):
    options = {"features": ["u", "v", "city", "w"], **FAMILY_REQUESTS[name]}
    streamed = api.fit(dataset_id=dataset_id, **options)
    in_memory = api.fit(OUTCOMES.to_parquet(), media_type=PARQUET, **options)
    assert_allclose(slopes(streamed), slopes(in_memory), rtol=1e-8, atol=1e-12)
    for side, scores in in_memory["metrics"].items():
        assert streamed["metrics"][side] == (scores and pytest.approx(scores, rel=1e-8))
    if in_memory["cv"]:
        assert_allclose(streamed["cv"]["mean_deviance"], in_memory["cv"]["mean_deviance"], 1e-8)
    else:
        assert in_memory["inference"]["covariance"] != "classical"
        for term, found in in_memory["inference"]["terms"].items():
            error = found["std_error"] and pytest.approx(found["std_error"], rel=1e-8)
            assert streamed["inference"]["terms"][term]["std_error"] == error


@pytest.fixture(scope="module")
def outcomes(server):
    return server.api.ask("/datasets", uri=write_parts(server.root / "outcomes", OUTCOMES))


@pytest.mark.parametrize("name", FAMILY_REQUESTS)
def test_every_family_streams_to_the_in_memory_answer(api, outcomes, name):
    assert_same_family(api, name, outcomes["dataset_id"])


def test_many_distinct_times_are_cut_alike_in_any_batches(server):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(400_000, 3)), columns=["t", "x", "y"]
    )
    dataset = server.api.ask(
        "/datasets", uri=write_parts(server.root / "times", frame, (0, 10, 300_000, 400_000))
    )
    options = {"target": "y", "time_column": "t", "method": "ols", "folds": 3}
    streamed = server.api.cv(dataset_id=dataset["dataset_id"], **options)["folds"]
    assert streamed == [
        pytest.approx(fold)
        for fold in server.api.cv(frame.to_parquet(), media_type=PARQUET, **options)["folds"]
    ]
    assert [fold["n_test"] for fold in streamed] == pytest.approx([100_000] * 3, rel=1e-3)


def test_scoring_a_dataset_streams_the_same_reply(api, registered):
    model = api.fit(dataset_id=registered["dataset_id"], target="y")
    for accept in ("application/json", "text/csv"):
        asked = {"model_id": model["model_id"], "explain": True, "headers": {"accept": accept}}
        streamed = api.send_table("/predict", dataset_id=registered["dataset_id"], **asked)
        assert streamed.headers["transfer-encoding"] == "chunked"
        whole = api.send_table("/predict", FRAME.to_parquet(), PARQUET, **asked)
        assert streamed.text == whole.text
    api.refused(
        "/predict", dataset_id=registered["dataset_id"], model_id=model["model_id"], strict=True
    )


def test_every_route_takes_a_dataset(api, registered):
    table = {"dataset_id": registered["dataset_id"], "target": "y", "features": ["w"]}
    assert api.ask("/learning-curve", **table, sizes=[50])["sizes"] == [50]
    assert (
        api.ask("/bias-variance", **table, resamples=5, method="lasso", exclude=["day"])["variance"]
        > 0
    )
    assert len(api.cv(**table, method="ols", folds="loo")["folds"]) == FRAME.y.count()
    assert (registered["n_rows"], [column["name"] for column in registered["columns"]]) == (
        N,
        list(FRAME),
    )


def test_deleting_removes_an_upload_but_never_registered_files(server):
    api, folder = server.api, server.root / "kept"
    upload, mine = api.ask("/datasets", "x,y\n1,2\n"), api.ask("/datasets", uri=write_parts(folder))
    assert upload in api.get("/datasets").json()["datasets"]
    for dataset in (upload, mine):
        assert api.delete(f"/datasets/{dataset['dataset_id']}").status_code == 204
        api.refused("/fit", status=404, dataset_id=dataset["dataset_id"], target="y")
    assert len(list(folder.iterdir())) == 6
    assert not list(server.folder.rglob(f"{upload['dataset_id']}*"))


def test_folder_names_are_columns(server):
    FRAME.dropna().to_parquet(server.root / "hive", partition_cols=["city"], index=False)
    dataset = server.api.ask("/datasets", uri=str(server.root / "hive"))
    assert (
        "city=rare" in server.api.fit(dataset_id=dataset["dataset_id"], target="y")["coefficients"]
    )


def test_nothing_escapes_the_roots(server):
    root, api = server.root, server.api
    outside = write_parts(root.with_name("allowed-not"))
    (root / "link").symlink_to(outside)
    for name, target in (("folder", outside), ("file.parquet", f"{outside}/part-000.parquet")):
        (root / f"with {name}").mkdir()
        (root / f"with {name}" / name).symlink_to(target)
    for uri in (
        outside,
        f"{root}/../allowed-not",
        f"file://{root}/%2e%2e/allowed-not",
        root / "link",
        root / "with folder",
        root / "with file.parquet",
        "allowed",
    ):
        assert api.refused("/datasets", status=403, uri=str(uri))["code"] == "uri_not_allowed"


def test_bad_and_changed_parts_give_no_model(server):
    api, folder = server.api, server.root / "changing"
    table = {
        "dataset_id": api.ask("/datasets", uri=write_parts(folder))["dataset_id"],
        "target": "y",
    }
    FRAME[:5].drop(columns="w").to_parquet(folder / "part-000.parquet")
    assert api.refused("/fit", status=409, **table)["code"] == "dataset_changed"
    refusal = api.refused("/datasets", uri=str(folder))
    assert (refusal["code"], refusal["column"]) == ("parts_differ", "w")
    (folder / "part-000.parquet").write_bytes(b"PAR1 and no more")
    assert "part-000" in api.refused("/datasets", uri=str(folder))["detail"]


@pytest.mark.slow
def test_s3(servers):
    store = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    store.start()
    endpoint = f"http://127.0.0.1:{port}"
    try:
        s3 = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id="test",
            aws_secret_access_key="test",
        )
        s3.create_bucket(Bucket="lake")
        for key, part in (
            ("sales/a", FRAME[:999]),
            ("sales/b", FRAME[999:]),
            ("sales-private/a", FRAME),
        ):
            s3.put_object(Bucket="lake", Key=f"{key}.parquet", Body=part.to_parquet())
        aws = {
            "ENDPOINT_URL": endpoint,
            "ACCESS_KEY_ID": "test",
            "SECRET_ACCESS_KEY": "test",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
        }
        api = (
            servers(
                data_roots="s3://lake/sales",
                env={f"AWS_{key}": value for key, value in aws.items()},
            )
            .start()
            .api
        )
        assert_same(api, "auto", api.ask("/datasets", uri="s3://lake/sales/")["dataset_id"])
        for uri in ("s3://lake/sales-private", "s3://lake/sales/../sales-private"):
            api.refused("/datasets", status=403, uri=uri)
        s3.close()
    finally:
        store.stop()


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
