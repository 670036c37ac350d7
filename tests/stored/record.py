"""Records what a release stores, so that every later one can be tested on it.

    python -m tests.stored.record RELEASE CHECKOUT POSTGRES_URL

CHECKOUT holds the release's source, and POSTGRES_URL names an empty database.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tests.oracles import columns_of, messy
from tests.server import Server

FRAME = messy(60).round(2)
FRAME["sold"] = pd.date_range("2024-01-01", periods=60, freq="5D").strftime("%d/%m/%Y")
FRAME["garden"] = (FRAME.w > 0).map({True: "yes", False: "no"})
TABLE = FRAME.assign(id=[f"home {at}" for at in FRAME.index]).to_csv(
    index=False, sep=";", decimal=","
)
NEW_ROWS = columns_of(FRAME[:8].assign(city=["a", "b", "c", "new", None, "A", "rare", "a"]))
MAPS = {"u": {"kind": "spline"}, "v": {"kind": "log"}, "sold": {"kind": "cyclic", "period": 365}}
MODELS = {
    "ols": {},
    "ridge": {"method": "ridge", "n_alphas": 5, "feature_maps": json.dumps(MAPS)},
    "lasso": {"method": "lasso", "alpha": 0.05, "test_fraction": 0.3, "missing_values": ["-9"]},
    "elastic_net": {"method": "elastic_net", "n_alphas": 5, "time_column": "sold", "folds": 3},
    "powers": {"degree": 2, "interactions": True, "features": ["u", "w"]},
    "origin": {"fit_intercept": False, "feature_maps": '{"w": {"kind": "gaussian", "count": 3}}'},
}
# Far more work than ends before the server is killed, so the job behind it stays queued.
BLOCKER = {"method": "elastic_net", "degree": 6, "interactions": True, "folds": "loo"}


def fill(api):
    """Store one of everything, and return what the release answers about it."""
    kept = {"table": TABLE, "rows": NEW_ROWS, "models": {}, "predictions": {}}
    for name, options in MODELS.items():
        kept["models"][name] = api.fit(TABLE, target="y", name=name, **options)
        kept["predictions"][name] = api.predict(name, data=NEW_ROWS, interval=0.8, explain=True)
    assert api.put("/models/ridge/aliases/live", json={"version": 1}).is_success
    kept["dataset"] = api.ask("/datasets", TABLE)
    kept["receipt"] = api.fit(TABLE, target="y", headers={"idempotency-key": "kept"})
    kept["finished_job"] = api.await_job(api.job("/fit", TABLE, target="y"))
    blocker = api.job("/cv", TABLE, target="y", n_alphas=1000, **BLOCKER)
    api.await_job(blocker, ["running"])
    kept["queued_job"] = api.job("/fit", TABLE, target="y")
    kept["blocker"], kept["list"] = blocker, api.get("/models").json()
    assert api.get(f"/jobs/{kept['queued_job']}").json()["status"] == "queued"
    return kept


def record(target, checkout, database_url):
    target.mkdir(parents=True)
    with TemporaryDirectory() as folder:
        with Server(folder, env={"PYTHONPATH": checkout}, database_url=database_url) as server:
            kept = fill(server.api)
        (target / "answers.json").write_text(json.dumps(kept))
        if database_url is None:
            shutil.copytree(Path(folder, "data/datasets"), target / "datasets")
            with closing(sqlite3.connect(Path(folder, "data/ridgeline.db"))) as database:
                lines = list(database.iterdump())
        else:
            command = ["pg_dump", "--inserts", "--no-owner", database_url]
            dump = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            lines = [line for line in dump.splitlines() if line and line[0] not in "-\\"]
        (target / "dump.sql").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    release, checkout, postgres = sys.argv[1:]
    for name, url in (("sqlite", None), ("postgres", postgres)):
        record(Path(__file__).with_name(release) / name, checkout, url)
