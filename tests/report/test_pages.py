"""The web page, the report and /docs, in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import need
from tests.oracles import problem

HOMES = Path(__file__).parents[2] / "examples/homes.csv"


@pytest.fixture(scope="module")
def browser():
    path = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """A page that may only talk to this machine, and whose scripts may not fail."""
    context = browser.new_context(http_credentials={"username": "", "password": "secret"})
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("http://127.0.0.1", "data:")) or faults.append(request.url)
        ),
    )
    yield page
    context.close()
    assert faults == []


def test_from_a_file_to_its_report_behind_a_key(servers, page):
    server = servers(api_keys="secret").start()
    page.goto(server.url)
    page.get_by_label("Table").set_input_files(HOMES)
    expect(page.locator("select[name=target]")).to_have_value("price")
    page.get_by_role("button", name="Fit and show").click()
    page.wait_for_url("**/report")
    assert page.locator("h2").all_inner_texts() == [
        "Findings", "What matters most", "The shape of each effect", "What was compared",
        "Cross-validation curve", "Coefficient path", "Predicted against actual", "Residuals",
    ]  # fmt: skip
    expect(page.locator("svg")).to_have_count(5 + page.locator("figure").count())
    expect(page.locator("figcaption").first).to_have_text("area")
    expect(page.get_by_text("with the other columns held fixed")).to_be_visible()

    page.goto(f"{server.url}/docs")
    page.get_by_role("button", name="Authorize").click()
    page.locator(".modal-ux input").fill("secret")
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    for operation, status in (("Fit-fit", 201), ("Predict-predict", 200)):
        block = page.locator(f"#operations-{operation}")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
        with page.expect_response(lambda reply: reply.request.method == "POST") as sent:
            block.get_by_role("button", name="Execute").click()
        assert sent.value.status == status


def test_a_refusal_shows_on_the_page(server, page):
    page.goto(server.url)
    page.get_by_label("Table").set_input_files(
        {"name": "t.csv", "mimeType": "text/csv", "buffer": b"x,y\n1,<b>a</b>\n2,3\n3,4\n"}
    )
    expect(page.locator("select[name=target]")).to_have_value("y")
    page.get_by_role("button", name="Fit and show").click()
    expect(page.get_by_role("alert")).to_contain_text("<b>a</b>")


def test_users_text_stays_text(server, page):
    names = ["<img src=x onerror=alert(1)>", "$x^$ \\bad \x01", "_東京", "{{7*7}}</svg><hr>"]
    X, _ = problem(60, 3)
    model = server.api.fit(
        X=X, y=X.sum(axis=1), feature_names=names[:3], target=names[3], method="ridge"
    )
    for path in ("/", f"/models/{model['model_id']}/report"):
        page.goto(server.url + path)
        expect(page.locator("img, hr")).to_have_count(0)
        assert names[3] in page.inner_text("main")
    assert all(name[:8] in page.locator("svg").first.text_content() for name in names[:3])


@pytest.mark.parametrize(
    "options", [{"degree": 0}, {"method": "lasso", "alpha": 1e9}, {"method": "auto"}, {}]
)
@pytest.mark.parametrize("shape", [(2, 1), (30, 400)])
def test_every_kind_of_model_has_a_report(api, shape, options):
    X, y = problem(*shape)
    report = api.get(f"/models/{api.fit(X=X, y=y, **options)['model_id']}/report")
    assert "Residuals" in report.text
    assert len(report.content) < 400_000


def test_a_model_keeps_no_training_rows(api):
    X, y = problem(20_000, 2)
    model = api.fit(X=X, y=y, method="lasso")
    exported = api.get(f"/models/{model['model_id']}/export")
    assert len(exported.text) < 100_000
    assert not any(repr(value) in exported.text for value in y[:500].tolist())
    # The chart's points are the only thing that is stored by row, and they are rounded to a grid.
    scatter = exported.json()["model"]["scatter"]
    assert 100 < len(scatter["predicted"]) <= 600
    for axis in ("predicted", "residuals"):
        steps = np.diff(np.unique(scatter[axis]))
        assert steps.min() > np.ptp(scatter[axis]) / 250
    actual = np.add(scatter["predicted"], scatter["residuals"])
    assert np.abs(actual[:, None] - y).min() > 1e-9
