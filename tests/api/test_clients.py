"""The OpenAPI description, and clients that others wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.oracles import columns_of, messy, problem

ROOT, TOOLS = Path(__file__).parents[2], Path(sys.executable).parent
OPENAPI = json.loads((ROOT / "openapi/openapi.json").read_text())


def run(*command, cwd):
    env = os.environ | {"PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def test_the_openapi_file_is_current(api):
    assert api.get("/openapi.json").json() == OPENAPI, "run `make openapi`"


def test_every_field_is_described():
    schemas = OPENAPI["components"]["schemas"]
    fields = {
        (name, key): field for name in schemas for key, field in schemas[name]["properties"].items()
    }
    assert [place for place, field in fields.items() if not field.get("description")] == []


def test_the_examples_work_as_they_stand(api):
    routes = {
        "/fit": "Fit",
        "/cv": "Cv",
        "/learning-curve": "LearningCurve",
        "/bias-variance": "BiasVariance",
    }
    routes |= {"/predict": "Predict", "/datasets": "Dataset", "/v2/models/homes/infer": "V2"}
    for route, name in routes.items():
        assert api.ask(route, **OPENAPI["components"]["schemas"][f"{name}Request"]["examples"][0])


@pytest.mark.slow
def test_schemathesis_finds_nothing(servers, tmp_path):
    server = servers(fit_timeout_seconds=5).start()
    server.api.fit(**OPENAPI["components"]["schemas"]["FitRequest"]["examples"][0])
    conformance = ("status_code", "content_type", "response_schema")
    checks = ",".join(["not_a_server_error", *(f"{each}_conformance" for each in conformance)])
    output = run(
        "schemathesis", "run", f"{server.url}/openapi.json", "--seed", "1", "--max-examples", "12",
        "--checks", checks, "--phases", "examples,fuzzing",
        "--suppress-health-check", "all", cwd=tmp_path,
    )  # fmt: skip
    assert "passed" in output


GENERATED = """
import sys
from ridgeline_client import Client, models
from ridgeline_client.api.fit import cross_validate, fit
from ridgeline_client.api.predict import predict

client, table = Client(sys.argv[1]), {"x": [[0], [1], [2], [3]], "y": [1, 3, 5, 7]}
model = fit.sync(client=client, body=models.FitRequest(**table))
best = cross_validate.sync(client=client, body=models.CvRequest(**table)).model
for each in (model, best):
    reply = predict.sync(client=client, body=models.PredictRequest(each.model_id, x=[[4]]))
    print(reply.predictions[0])
"""


def test_a_generated_client_fits_validates_and_predicts(server, tmp_path):
    run(
        "openapi-python-client",
        "generate",
        "--path",
        ROOT / "openapi/openapi.json",
        "--meta",
        "none",
        cwd=tmp_path,
    )
    printed = run(sys.executable, "-c", GENERATED, server.url, cwd=tmp_path)
    assert list(map(float, printed.split())) == pytest.approx([9, 9])


TRITON = """
import json, sys
import numpy as np
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput

client = InferenceServerClient(sys.argv[1])
assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("v2", "1")
assert not client.is_model_ready("v2", "9")
assert [each["datatype"] for each in client.get_model_metadata("v2")["inputs"]] == ["FP64", "BYTES"]
for binary in (True, False):
    w = InferInput("w", [2], "FP32").set_data_from_numpy(np.array([1, 2], "f4"), binary)
    city = InferInput("city", [2, 1], "BYTES")
    city.set_data_from_numpy(np.array([["a"], ["b"]], object), binary)
    result = client.infer("v2", [city, w], "1", [InferRequestedOutput("prediction")])
    print(json.dumps(result.as_numpy("prediction").tolist()))
"""


def test_tritonclient_infers(server, tmp_path):
    model = server.api.fit(
        data=columns_of(messy(50)), target="y", features=["w", "city"], name="v2"
    )
    expected = server.api.predict(model, data={"w": [1, 2], "city": ["a", "b"]})["predictions"]
    printed = run(sys.executable, "-c", TRITON, f"127.0.0.1:{server.port}", cwd=tmp_path)
    assert list(map(json.loads, printed.splitlines())) == [expected] * 2


def test_one_tensor_of_all_features(api):
    X, y = problem(20, 3)
    model = api.fit(X=X, y=y)
    route, expected = (
        f"/v2/models/{model['model_id']}/infer",
        api.predict(model, X=X)["predictions"],
    )
    tensor = {"name": "X", "shape": [20, 3], "datatype": "FP64"}
    for data in (X.tolist(), np.ravel(X).tolist()):
        reply = api.ask(route, id="7", inputs=[tensor | {"data": data}])
        assert (reply["id"], reply["outputs"][0]["data"]) == ("7", expected)
    for wrong in ({"data": [1, 2]}, {"data": [True] * 60}, {"shape": [30, 2], "data": [1] * 60}):
        reply = api.send_table(route, inputs=[tensor | wrong])
        assert (reply.status_code, list(reply.json())) == (400, ["error"])
