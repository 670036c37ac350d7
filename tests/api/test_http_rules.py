"""What RFC 9110, RFC 7240 and the inference protocol ask for, and retries that do no harm."""

import json
import zlib

import numpy as np
import pytest

from tests.server import problem

LINE = {"X": [[1], [2], [4], [5]], "y": [3, 5, 9, 11], "feature_names": ["x"]}
INFER = {"inputs": [{"name": "x", "datatype": "FP64", "shape": [2], "data": [0, 10]}]}


@pytest.fixture(scope="module")
def line(api):
    return api.fit(**LINE, name="http-line")


def test_an_offer_to_upgrade_is_declined_and_the_body_is_read(api):
    headers = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMA"}
    body = json.dumps(LINE).encode()
    for content in (body, iter([body[:9], body[9:]]), body):
        reply = api.post(
            "/fit", content=content, headers=headers | {"content-type": "application/json"}
        )
        assert (reply.status_code, reply.http_version) == (201, "HTTP/1.1")
        assert reply.json()["intercept"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("text/*", "text/csv"),
        ("TEXT/CSV", "text/csv"),
        ("application/json;q=0.2, text/csv;q=0.9", "text/csv"),
        ("text/csv;q=0, */*", "application/json"),
        ("application/json; charset=utf-8", "application/json"),
    ],
)
def test_accept(api, line, accept, expected):
    reply = api.send_table("/predict", headers={"accept": accept}, model_id="http-line", X=[[1]])
    assert reply.headers["content-type"].split(";")[0] == expected


def test_preferences_may_come_on_several_lines(api):
    reply = api.post("/fit", json=LINE, headers=[("prefer", "wait=5"), ("prefer", "Respond-Async")])
    assert (reply.status_code, reply.headers["preference-applied"]) == (202, "respond-async")
    assert api.post("/fit", json=LINE, headers={"prefer": 'x="respond-async"'}).status_code == 201


def test_a_405_lists_every_method_of_the_path(api):
    allowed = api.put("/models/any").headers["allow"]
    assert set(allowed.split(", ")) == {"GET", "HEAD", "DELETE"}
    assert api.head("/health/live").status_code == 200


def test_inference_takes_deflate(api, line):
    body, headers = zlib.compress(json.dumps(INFER).encode()), {"content-encoding": "deflate"}
    reply = api.post("/v2/models/http-line/infer", content=body, headers=headers)
    assert reply.json()["outputs"][0]["data"] == pytest.approx([1, 21])


def test_the_extension_that_is_announced_works(api, line):
    assert api.get("/v2").json()["extensions"] == ["binary_tensor_data"]
    asking = INFER | {"parameters": {"binary_data_output": True}}
    reply = api.post("/v2/models/http-line/infer", json=asking)
    length = int(reply.headers["inference-header-content-length"])
    assert json.loads(reply.content[:length])["outputs"][0]["parameters"]["binary_data_size"] == 16
    assert np.frombuffer(reply.content[length:]) == pytest.approx([1, 21])


def test_a_retried_delete_cannot_take_a_second_version(api):
    for _ in range(2):
        api.fit(**LINE, name="twice")
    assert problem(api.delete("/models/twice"), 409)["code"] == "ambiguous_version"
    assert [api.delete("/models/twice:2").status_code for _ in range(2)] == [204, 404]
    assert api.delete("/models/twice").status_code == 204


def test_a_retried_upload_stores_one_dataset(api):
    def upload(file):
        return api.send_table("/datasets", file, headers={"idempotency-key": "one dataset"})

    before = api.get("/datasets").json()["total"]
    assert upload("x,y\n1,2\n").json() == upload("x,y\n1,2\n").json()
    assert api.get("/datasets").json()["total"] == before + 1
    assert problem(upload("x,y\n1,3\n"), 422)


def test_an_unknown_export_format_is_refused(api, line):
    assert "format" in problem(api.get("/models/http-line/export?format=nope"), 422)["detail"]


def test_a_jobs_key_asked_again_for_a_picture(api):
    table = {"X": [[at] for at in range(40)], "y": [at % 7 for at in range(40)]}
    key = {"idempotency-key": "curve"}
    api.ask("/learning-curve", headers=key | {"prefer": "respond-async"}, **table)
    again = api.send_table("/learning-curve", headers=key | {"accept": "image/svg+xml"}, **table)
    assert problem(again, 422)["code"] == "idempotency_key_reused"
