"""Each "Try it out" in /docs, as it is presented."""

import json

import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect

from tests.pages.analyst import HOMES

FORM = "multipart/form-data"


class Docs:
    def __init__(self, analyst, key):
        self.page = analyst.page
        analyst.open("/docs")
        self.page.get_by_role("button", name="Authorize").click()
        self.page.locator(".modal-ux input").fill(key)
        self.page.get_by_role("button", name="Apply credentials").click()
        self.page.locator(".modal-ux .btn-done").click()

    def run(self, operation, media_type=None, **parameters):
        block = self.page.locator(f".opblock[id$='-{operation}']")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
        if media_type:
            block.get_by_label("Request content type").select_option(media_type)
            block.locator("input[type=file]").set_input_files(HOMES)
        for name, value in parameters.items():
            row = block.locator(f"tr[data-param-name={name}]")
            if isinstance(value, list):
                for each in value:
                    row.get_by_role("button", name="Add string item").click()
                    row.locator("input").last.fill(each)
            elif row.locator("select").count():
                row.locator("select").select_option(value)
            else:
                row.locator("input").fill(value)
        self.page.wait_for_timeout(400 * bool(parameters))  # Its fields report after a pause.
        block.get_by_role("button", name="Execute").click()
        shown = block.locator(".live-responses-table tbody")
        expect(shown.locator(".response-col_status"), operation).to_contain_text("20")
        reply = shown.locator("pre").first.inner_text()
        block.get_by_role("button", name="Cancel", exact=True).click()
        block.locator(".opblock-summary-control").click()
        return json.loads(reply) if reply.startswith("{") else {}


@pytest.mark.slow
def test_every_example_works_in_the_order_of_the_page(servers, analysts):
    server = servers(api_keys="secret").start()
    docs, replies = Docs(analysts(server.url), "secret"), {}
    server.api.headers["authorization"] = "Bearer secret"
    ids = {"job_id": server.api.job("/fit", X=[[1], [2]], y=[1, 2])}
    for path, methods in server.api.get("/openapi.json").json()["paths"].items():
        for operation in methods.values():
            name = operation["operationId"]
            given = {key: value for key, value in ids.items() if key in path}
            replies[path] = found = docs.run(name, **given)
            ids |= {key: found[key] for key in found.keys() & {"dataset_id"}}
    inferred = replies["/v2/models/{name}/infer"]["outputs"][0]["data"]
    assert_allclose(inferred, replies["/predict"]["predictions"])


@pytest.mark.parametrize("media_type", [FORM, pytest.param("text/csv", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_file_needs_only_its_target(analyst, media_type):
    docs = Docs(analyst, "any")
    model = docs.run("fit", media_type, target="price", method="auto", exclude=["age", "floor"])
    assert model["feature_names"] == ["area", "rooms", "city", "garden", "sold"]
    assert len(docs.run("predict", media_type, model_id=model["model_id"])["predictions"]) == 160


@pytest.mark.slow
def test_the_other_file_forms_work(analyst, api):
    docs, model = Docs(analyst, "any"), api.fit(HOMES.read_bytes(), target="price")
    for operation in ("cross_validate", "learning_curve", "bias_variance"):
        assert docs.run(operation, FORM, target="price")
    assert docs.run("evaluate", FORM, model_id=model["model_id"])["n_rows"] == 160
    assert docs.run("create_dataset", FORM)["n_rows"] == 160
