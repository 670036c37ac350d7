"""What a release stored opens whole. tests/stored/record.py records it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

STORED = Path(__file__).parents[1] / "stored"
RELEASES = sorted(path.parents[1].name for path in STORED.glob("*/sqlite/dump.sql"))


def assert_holds(found, kept, place="reply"):
    """Later releases may add fields, but what was there keeps its value."""
    if isinstance(kept, dict):
        for key, value in kept.items():
            assert key in found, f"{place}.{key}"
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(kept, list):
        assert len(found) == len(kept), place
        for at, value in enumerate(kept):
            assert_holds(found[at], value, f"{place}[{at}]")
    elif isinstance(kept, float):
        assert found == pytest.approx(kept, rel=1e-12, abs=1e-14), place
    else:
        assert found == kept, place


def restore(recorded, data_dir, database_url):
    dump = (recorded / "dump.sql").read_text()
    if database_url:
        with psycopg.connect(database_url) as connection:
            connection.execute(dump)
        return
    shutil.copytree(recorded / "datasets", data_dir / "datasets")
    with closing(sqlite3.connect(data_dir / "ridgeline.db")) as connection:
        connection.executescript(dump)


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_data_folder_opens_whole(servers, database_url, release):
    recorded = STORED / release / ("postgres" if database_url else "sqlite")
    kept = json.loads((recorded / "answers.json").read_text())
    server = servers(database_url=database_url, retention_seconds=10**10)
    restore(recorded, server.folder / "data", database_url)
    api = server.start().api
    assert api.delete(f"/jobs/{kept['blocker']}").json()["status"] == "cancelled"

    for name, model in kept["models"].items():
        assert_holds(api.get(f"/models/{name}").json(), model)
        reply = api.predict(name, data=kept["rows"], interval=0.8, explain=True)
        assert_holds(reply, kept["predictions"][name])
        assert api.get(f"/models/{name}/report").is_success
    assert api.predict("ridge@live", data=kept["rows"])["version"] == 1
    listed = {entry["model_id"]: entry for entry in api.get("/models").json()["models"]}
    for entry in kept["list"]["models"]:
        assert_holds(listed[entry["model_id"]], entry)

    finished = kept["finished_job"]
    assert_holds(api.get(f"/jobs/{finished['job_id']}").json(), finished)
    retried = api.fit(kept["table"], target="y", headers={"idempotency-key": "kept"})
    assert retried == kept["receipt"]

    dataset_id = kept["dataset"]["dataset_id"]
    assert_holds(api.get(f"/datasets/{dataset_id}").json(), kept["dataset"])
    expected = pytest.approx(kept["models"]["ols"]["coefficients"], rel=1e-9)
    assert api.fit(dataset_id=dataset_id, target="y")["coefficients"] == expected
    assert api.await_job(kept["queued_job"])["result"]["coefficients"] == expected


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.stem)
def test_models_stored_by_earlier_releases_predict_the_same(api, path):
    kept = json.loads(path.read_text())
    model = api.post("/models/import", json=kept["export"]).json()
    reply = api.predict(model, data=kept["rows"], interval=0.8)
    for key in ("predictions", "upper"):
        assert reply[key] == pytest.approx(kept[key], rel=1e-13)
    assert api.get(f"/models/{model['model_id']}/report").is_success
