"""Every documented error code is given for its cause, with its status."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.oracles import PARQUET, as_arrow
from tests.server import problem

ROOT = Path(__file__).parents[2]
STATUSES = {
    code: int(status)
    for status, codes in re.findall(
        r"(?m)^\| (\d{3}) \| (.*?) \|", (ROOT / "docs/codes.md").read_text()
    )
    for code in re.findall(r"`(\w+)`", codes)
}
LINE = {"X": [[1], [2], [4]], "y": [1, 2, 3]}


def fit(file=None, **options):
    return lambda api: api.send_table("/fit", file, **({"target": "y"} if file else LINE) | options)


def predict(**options):
    def send(api):
        data = {"x": [1, 2, 3, 4], "g": list("aabb"), "b": [True, False] * 2, "y": [1, 3, 2, 5]}
        row = {"x": 1, "g": "a", "b": True} | options
        model_id = api.fit(data=data, target="y")["model_id"]
        return api.send_table("/predict", model_id=model_id, data=[row], strict=True)

    return send


def in_use(api):
    version = api.fit(**LINE, name="held")["version"]
    api.put("/models/held/aliases/live", json={"version": version})
    return api.delete(f"/models/held:{version}")


def far_too_many_groups(api):
    groups = np.arange(2_000_001)
    file = as_arrow({"g": groups, "x": groups % 7, "y": groups % 3})
    return api.send_table(
        "/fit", file, "application/vnd.apache.arrow.stream", target="y", group_column="g"
    )


def long_path(api):
    X = np.random.default_rng(0).normal(size=(4, 21_000))
    options = {"method": "lasso", "alphas": np.linspace(2, 1, 1000), "include_path": True}
    return api.send_table("/cv", X=X, y=X[:, 0], folds=2, **options)


CAUSES = {
    "invalid_json": lambda api: api.send_table("/fit", b"{", "application/json"),
    "unreadable_file": fit(b"PAR1", media_type=PARQUET),
    "foreign_origin": fit(headers={"origin": "https://other.example"}),
    "foreign_host": fit(headers={"host": "other.example"}),
    "model_not_found": lambda api: api.get("/models/none"),
    "job_not_found": lambda api: api.get("/jobs/none"),
    "dataset_not_found": lambda api: api.get("/datasets/none"),
    "not_found": lambda api: api.get("/none"),
    "method_not_allowed": lambda api: api.get("/fit"),
    "model_in_use": in_use,
    "too_many_cells": fit(X=None, y=None, target="y", data=[{f"x{n}": 1} for n in range(20_000)]),
    "too_many_levels": fit(
        "g,y\n" + "".join(f"a{n},1\n" for n in range(20_001)), categorical=["g"]
    ),
    "too_many_groups": far_too_many_groups,
    "too_many_folds": lambda api: api.send_table(
        "/cv", X=[[n % 5] for n in range(1001)], y=[1] * 1001, fold_ids=list(range(1001))
    ),
    "path_too_large": long_path,
    "unsupported_media_type": fit(b"x", media_type="image/png"),
    "unsupported_encoding": fit(b"x", headers={"content-encoding": "br"}),
    "unknown_option": fit(alpah=1),
    "invalid_option": fit(alpha=1),
    "invalid_body": fit(data={"x": [1]}),
    "invalid_value": fit(X=[["a"]]),
    "empty_table": fit("x,y\n"),
    "no_features": fit("y\n1\n2\n"),
    "ragged_row": fit("x,y\n1,2\n3\n4,5\n"),
    "length_mismatch": fit(y=[1]),
    "totals_row": fit("x,y\n" + "".join(f"{n},{n * n}\n" for n in range(1, 7)) + "21,91\n"),
    "invalid_header": fit("x,,y\n1,2,3\n4,5,6\n"),
    "duplicate_column": fit("x,x,y\n1,2,3\n"),
    "missing_column": fit(exclude=["z"]),
    "ambiguous_column": fit("Ab,aB,y\n1,2,3\n2,1,4\n", exclude=["ab"]),
    "unsupported_column": predict(g=["a"]),
    "not_a_number": predict(x="many"),
    "not_a_boolean": predict(b="maybe"),
    "invalid_weight": fit(weights=[1, -1, 1]),
    "missing_value": fit("t,x,y\n1,1,1\n,2,2\n3,3,5\n", time_column="t"),
    "not_positive": fit(X=[[0], [1], [2]], feature_maps={"x1": {"kind": "log"}}),
    "imputed": predict(x=None),
    "unseen_level": predict(g="new"),
    "invalid_model": lambda api: api.post("/models/import", json={"format": 1, "model": {}}),
    "unknown_format": lambda api: api.post("/models/import", json={"format": 99, "model": {}}),
}


@pytest.mark.parametrize("code", CAUSES)
def test_a_cause_gets_its_code(api, code):
    assert problem(CAUSES[code](api), STATUSES[code])["code"] == code


def test_no_code_goes_untested():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert len(STATUSES) > 60
    assert [code for code in STATUSES if f'"{code}"' not in tests] == []
