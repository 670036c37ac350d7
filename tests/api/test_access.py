"""Keys, origins, logs and metrics."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server import problem

LINE = {"X": [[0], [1], [2]], "y": [0, 1, 2]}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_another_address_needs_keys_or_consent(servers):
    server = servers("--host", "0.0.0.0").launch()
    assert server.process.wait(30) == 1
    assert "RIDGELINE_API_KEYS" in server.log.read_text()


def test_a_wrong_setting_is_named(servers):
    server = servers(max_body_bytes="lots")
    assert server.launch().process.wait(30) == 1
    assert server.log.read_text().startswith("RIDGELINE_MAX_BODY_BYTES")


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://evil.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "evil.example"},
        {"host": "localhost.evil.example"},
    ],
)
def test_with_no_key_other_sites_are_kept_out(api, headers):
    problem(api.send_table("/fit", headers=headers, **LINE), 403)
    problem(api.get("/models", headers=headers), 403)


def test_the_services_own_origin_is_let_in(server):
    assert server.api.fit(headers={"origin": server.url}, **LINE)


def test_keys_and_logs(servers):
    server = servers(api_keys="first-key, second-key", predict_keys="narrow-key").start()
    api = server.api
    for headers in (
        {},
        bearer("wrong"),
        {"authorization": "Bearer"},
        {"authorization": "first-key"},
    ):
        assert api.refused("/fit", status=401, headers=headers, **LINE)["code"] == "invalid_key"
    assert [
        api.get(path).status_code for path in ("/docs", "/openapi.json", "/metrics", "/", "/v2")
    ] == [200, 200, 401, 401, 401]
    api.fit("private,y\n1,2\n2,5\n", target="y", name="m", headers=bearer("second-key"))
    api.refused(
        "/fit", "private,y\n1,2\n2,5\n3,4\nprivate,1\n", target="y", headers=bearer("first-key")
    )

    narrow = bearer("narrow-key")
    assert api.predict("m", X=[[1]], headers=narrow)["version"] == 1
    assert api.get("/v2/models/m", headers=narrow).is_success
    assert problem(api.get("/models/m/export", headers=narrow), 403)["code"] == "predict_only_key"
    problem(api.send_table("/fit", headers=narrow, **LINE), 403)
    api.refused("/predict", status=403, model_id="m", dataset_id="any", headers=narrow)

    assert "Sign in" in api.get("/", headers={"accept": "text/html"}).text
    assert api.get("/", auth=("anyone", "first-key")).is_success
    problem(
        api.post(
            "/fit",
            json=LINE,
            auth=("anyone", "first-key"),
            headers={"origin": "https://evil.example"},
        ),
        403,
    )

    assert (
        api.get("/health/live", headers={"x-request-id": "trace-1"}).headers["x-request-id"]
        == "trace-1"
    )
    api.get("/health/live")
    log = server.log.read_text()
    lines = [json.loads(line) for line in log.splitlines()[1:]]
    assert [line["route"] for line in lines if line["request_id"] == "trace-1"] == ["/health/live"]
    assert "-key" not in log
    assert "private" not in log


@pytest.mark.slow
def test_metrics_add_up_over_workers(servers):
    api = servers("--workers", "2").start().api
    model, fresh = api.fit(**LINE), {"connection": "close"}
    for _ in range(30):
        api.predict(model, X=[[None], [1], [99]], headers=fresh)
        api.get(f"/models/{model['model_id']}", headers=fresh)
    for _ in range(4):
        families = text_string_to_metric_families(api.get("/metrics", headers=fresh).text)
        values = {
            (s.name, *sorted(s.labels.values())): s.value
            for family in families
            for s in family.samples
        }
        assert values["ridgeline_requests_total", "/predict", "200", "POST"] == 30
        assert values["ridgeline_requests_total", "/models/{model_id}", "200", "GET"] == 30
        assert values["ridgeline_prediction_flags_total", "imputed"] == 30
        assert values["ridgeline_predicted_rows_total",] == 90
