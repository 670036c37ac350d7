"""A model records how it was made, well enough to make it again."""

import gzip
from hashlib import sha256
from pathlib import Path

import pytest

from ridgeline import __version__

HOMES = (Path(__file__).parents[2] / "examples/homes.csv").read_bytes()


def without_labels(model):
    return {
        k: v for k, v in model.items() if k not in ("model_id", "created_at", "name", "version")
    }


@pytest.mark.parametrize(
    ("route", "options"),
    [
        ("/fit", {"name": "traced"}),
        ("/fit", {"method": "auto", "test_fraction": 0.2, "seed": 3}),
        ("/fit", {"method": "auto", "degree": 2, "max_pairs": 1}),
        ("/fit", {"method": "lasso", "time_column": "sold", "selection": "one_se"}),
        ("/fit", {"method": "ridge", "group_column": "city", "family": "gamma"}),
        ("/fit", {"method": "ridge", "folds": "loo", "weights": [1, 2] * 80}),
        ("/fit", {"method": "ridge", "fold_column": "city", "target_transform": "log"}),
        ("/fit", {"method": "auto", "target": "GARDEN"}),
        ("/cv", {"degrees": [1, 2], "alphas": [1, 10, 100], "include_path": True}),
        ("/cv", {"method": "ols"}),
    ],
    ids=lambda each: str(each)[:60],
)
def test_its_options_give_the_same_model(api, route, options):
    first = api.ask(route, HOMES, **{"target": "price"} | options)
    first = first.get("model", first)
    provenance = first["provenance"]
    again = api.ask(provenance["route"], HOMES, **provenance["options"])
    assert without_labels(again.get("model", again)) == without_labels(first)
    assert again.get("name") is None


def test_defaults_are_spelled_out(api):
    options = api.cv(HOMES, target="price")["model"]["provenance"]["options"]
    assert (
        options.items()
        >= {"method": "linear", "folds": 10, "seed": 0, "family": "gaussian"}.items()
    )
    assert api.fit(HOMES, **options)["provenance"]["options"] == options


def test_the_file_is_known_however_it_travelled(api):
    named = {"content-disposition": "attachment; filename*=UTF-8''b%C3%B8r.csv"}
    dataset = api.ask("/datasets", HOMES, headers=named)["dataset_id"]
    form = {
        "data": {"target": "price"},
        "files": {"file": ("C:/mine/bør.csv", gzip.compress(HOMES))},
    }
    for model in (
        api.fit(HOMES, target="price", headers=named),
        api.post("/fit", **form).json(),
        api.fit(dataset_id=dataset, target="price"),
        api.await_job(
            api.post("/fit", headers={"prefer": "respond-async"}, **form).json()["job_id"]
        )["result"],
    ):
        found = model["provenance"]
        assert (found["data_sha256"], found["file_name"]) == (sha256(HOMES).hexdigest(), "bør.csv")
        assert found["service_version"] == __version__
        assert "dataset_id" not in found["options"]


def test_another_table_has_another_digest(api):
    digests = [
        api.fit(X=[[1], [2], [4]], y=[1, 2, y])["provenance"]["data_sha256"] for y in (3, 4, 3)
    ]
    assert digests[0] == digests[2] != digests[1]
