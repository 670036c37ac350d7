"""Streamed and distributed answers equal the in-memory one."""

import boto3
import numpy as np
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

from tests.datasets.streamed import (
    FAMILY_REQUESTS,
    FRAME,
    OUTCOMES,
    REQUESTS,
    N,
    assert_same,
    assert_same_family,
    write_parts,
)
from tests.oracles import PARQUET
from tests.server import free_port


@pytest.fixture(scope="module")
def registered(server):
    return server.api.ask("/datasets", uri=write_parts(server.root / "parts"))


@pytest.mark.parametrize("name", REQUESTS)
def test_streaming_gives_the_in_memory_answer(api, registered, name):
    assert_same(api, name, registered["dataset_id"])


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
