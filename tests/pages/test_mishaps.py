"""Refusals, slow uploads, double clicks, outages and other sites."""

import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.oracles import problem
from tests.pages.analyst import HOMES
from tests.server import eventually

LINE = "x,y\n" + "".join(f"{at},{at % 7 + at}\n" for at in range(30))


@pytest.fixture
def neighbour():
    """Makes a web server on another port, from a function that answers its requests."""
    made = []

    def make(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                reply = answer(self, body)
                self.send_response_only(reply.status_code)
                for name, value in reply.headers.multi_items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.content)

            do_POST = do_GET

        made.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=made[-1].serve_forever, args=[0.02]).start()
        return f"http://127.0.0.1:{made[-1].server_port}"

    yield make
    for each in made:
        each.shutdown()
        each.server_close()


def test_a_refusal_keeps_every_choice_and_shows_what_settles_it(analyst, api):
    rows = [f"0{1 + at % 9}/0{1 + at % 4}/2024,{at},{at % 5},{at * at}" for at in range(40)]
    rows[20] = "01/02/2024,<b>ask</b>,1,5"
    analyst.start("\n".join(["day,size,spare,y", *rows]))
    analyst.type("Name", "no spaces")
    analyst.choose("spare", "Leave out")
    analyst.press("Method, testing and weights")
    analyst.choose("Method", "Ridge")

    def is_refused(words, control):
        analyst.press("Fit the model")
        analyst.sees(words)
        assert not re.search("`|_", analyst.page.locator("#fault").inner_text())
        expect(analyst.control(control)).to_be_focused()
        expect(analyst.control("Method")).to_have_value("ridge")
        expect(analyst.control("spare")).to_have_value("exclude:spare")

    is_refused("A name starts with", "Name")
    analyst.type("Name", "kept")
    is_refused("could have the day or the month first", "Order of dates")
    analyst.choose("Order of dates", "Day first: 03/04 is in April")
    expect(analyst.page.locator("#fault")).to_have_count(0)
    is_refused("“<b>ask</b>” in line 22", "Words for a missing value")
    analyst.type("Words for a missing value", "<b>ask</b>")
    model = api.get(f"/models/{analyst.fit()}").json()
    assert (model["name"], model["feature_names"]) == ("kept", ["day", "size"])


def test_only_what_can_be_predicted_is_offered(analyst):
    rows = (f"{at},{'ab'[at % 2]},1,2024-01-{at + 1:02},{'pqr'[at % 3]}" for at in range(20))
    analyst.start("\n".join(["n,two,same,day,text", *rows]))
    assert analyst.control("Column to predict").locator("option").all_inner_texts() == ["n", "two"]


def test_a_workbook_offers_its_sheets(analyst, api):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.read_csv(io.StringIO(LINE)).to_excel(writer, sheet_name="Summary", index=False)
        pd.read_csv(HOMES).to_excel(writer, sheet_name="Sales", index=False)
    analyst.start(book.getvalue(), "book.xlsx")
    analyst.choose("Sheet", "Sales")
    analyst.sees("160 rows")
    analyst.press("Method, testing and weights")
    analyst.choose("Test on the latest rows by", "sold")
    model = api.get(f"/models/{analyst.fit()}").json()
    assert (model["target"], model["provenance"]["options"]["time_column"]) == ("price", "sold")
    assert "sold" in model["feature_names"]
    analyst.press("Change the choices and refit")
    expect(analyst.control("Sheet")).to_have_value("Sales")
    assert api.get(f"/models/{analyst.fit()}").json()["coefficients"] == model["coefficients"]


def test_an_upload_shows_its_progress_and_gives_way_to_a_second_file(analyst):
    analyst.open()
    network = analyst.page.context.new_cdp_session(analyst.page)
    network.send("Network.enable")
    limits = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": 300_000}
    network.send("Network.emulateNetworkConditions", {"offline": False} | limits)
    analyst.upload("slow,first\n" + "1,2\n" * 500_000)
    expect(analyst.page.get_by_role("status")).to_contain_text(re.compile(r"Uploading: [1-9]"))
    analyst.upload(LINE, "second.csv")
    analyst.sees("second.csv")
    expect(analyst.control("Column to predict")).to_have_value("y")


@pytest.mark.parametrize("scripts", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_double_submit_behind_a_proxy_stores_one_model(analysts, neighbour, server, scripts):
    posts = []

    def relay(request, body):
        """It names the service by its own address, and sends each form twice."""
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        for _ in range(1 + (b"fit=" in body)):
            posts.extend([len(body)] * (request.command == "POST"))
            reply = server.api.request(request.command, request.path, headers=headers, content=body)
        return reply

    analyst, name = analysts(neighbour(relay), java_script_enabled=scripts), f"twice-{scripts}"
    analyst.open()
    analyst.upload(HOMES)
    if not scripts:
        analyst.press("Upload")
    analyst.type("Name", name)
    analyst.page.get_by_role("button", name="Fit the model").dblclick()
    analyst.page.wait_for_url("**/report")
    server.api.await_job(server.api.job("/fit", LINE, target="y"))  # The queue is then empty.
    assert server.api.get("/models", params={"name": name}).json()["total"] == 1
    assert len(posts) > 2
    assert sum(size > HOMES.stat().st_size for size in posts) == 1


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_a_long_fit_shows_its_progress_and_can_be_cancelled(analysts, server, width):
    analyst = analysts(server.url, width, by_keyboard=True)
    X, y = problem(60_000, 20)
    analyst.start(pd.DataFrame(X).add_prefix("x").assign(y=y + np.sin(3 * X[:, 0])).to_parquet())
    analyst.type("Name", "cancelled")
    analyst.press("Fit the model")
    analyst.sees(re.compile(r"[1-9]\d*% done"))
    analyst.finds_it_tidy()
    analyst.press("Cancel the fit")
    analyst.sees("The fit was cancelled")
    expect(analyst.control("Name")).to_have_value("cancelled")
    assert server.api.get("/models/cancelled").status_code == 404


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/models/gone/report", 404, "There is no model “gone”. It may have been deleted."),
        ("/?offset=abc", 422, "That address is not a page"),
        ("/nowhere", 404, "There is no such page"),
        ("/ui/uploads/u_0", 404, "no longer kept"),
    ],
)
def test_an_error_is_a_page_with_a_way_on(analyst, path, status, words):
    assert analyst.open(path).status == status
    analyst.sees(words)
    analyst.press("Go to the models")
    analyst.sees("Fit a model to a table")


def test_signing_in_and_out(servers, analysts, neighbour):
    server = servers(api_keys="secret", predict_keys="narrow").start()
    server.api.fit(LINE, target="y", name="line", headers={"authorization": "Bearer secret"})
    analyst = analysts(server.url)
    page = analyst.page
    assert analyst.open("/models/line/report").status == 401
    for key, words in (
        ("wrong", "not one of"),
        ("narrow", "only be used"),
        ("secret", "model of y"),
    ):
        analyst.type("Key", key)
        analyst.press("Sign in")
        analyst.sees(words)
    (cookie,) = page.context.cookies()
    assert cookie["httpOnly"]
    assert "secret" not in cookie["value"]

    # Another port is the same site, so the browser does send it the cookie.
    form = f'<form method="post" action="{server.url}/ui/models/line/delete"><button>Win</button>'
    page.goto(neighbour(lambda *_: httpx.Response(200, html=form)))
    analyst.press("Win")
    analyst.sees("Pages of other sites may not")
    stolen = {"cookie": f"{cookie['name']}={cookie['value']}"}
    assert server.api.get("/models/line", headers=stolen).is_success

    analyst.start(LINE)
    analyst.type("Name", "typed")
    server.api.post("/ui/sign-out", headers=stolen)
    assert server.api.get("/models/line", headers=stolen).status_code == 401
    analyst.press("Fit the model")
    analyst.sees("You are signed out")
    server.kill()
    analyst.press("Fit the model")
    analyst.sees("The service does not answer")
    expect(analyst.control("Name")).to_have_value("typed")


@pytest.mark.slow
def test_a_kept_file_goes_after_the_retention_time(servers):
    api = servers(retention_seconds=2).start().api
    assert "keeps the file for 2 seconds" in api.get("/").text
    path = api.post("/ui/uploads", files={"file": ("a.csv", LINE)}).headers["location"]
    assert api.get(path).is_success
    eventually(lambda: api.get(path).status_code == 404, 10)


def test_a_kept_file_can_be_deleted_at_once(analyst, api):
    analyst.start(LINE)
    path = httpx.URL(analyst.page.url).path
    analyst.press("Delete this file now")
    analyst.page.wait_for_url(analyst.url + "/")
    assert api.get(path).status_code == 404


def test_back_from_a_report_returns_to_the_choices(analyst):
    analyst.start(HOMES.read_bytes())
    analyst.press("Method, testing and weights")
    analyst.choose("Test on the latest rows by", "sold")
    analyst.choose("sold", "Leave out")
    analyst.fit()
    expect(analyst.page.locator("figcaption", has_text="sold")).to_have_count(0)
    analyst.page.go_back()
    expect(analyst.control("Test on the latest rows by")).to_have_value("sold")


def test_choices_outlive_an_empty_sheet_and_the_outcome_follows_the_target(analyst, api):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.read_csv(HOMES).to_excel(writer, sheet_name="Sales", index=False)
        pd.DataFrame().to_excel(writer, sheet_name="Empty")
    analyst.start(book.getvalue(), "book.xlsx")
    analyst.choose("Column to predict", "area")
    analyst.choose("age", "Leave out")
    analyst.press("Method, testing and weights")
    analyst.choose("Method", "Ridge")
    for sheet, words in (("Empty", "has no rows"), ("Sales", "160 rows")):
        analyst.choose("Sheet", sheet)
        analyst.sees(words)
    model = api.get(f"/models/{analyst.fit()}").json()
    assert (model["target"], "age" in model["columns"]) == ("area", False)
    analyst.press("Change the choices and refit")
    analyst.choose("Column to predict", "garden")
    assert api.get(f"/models/{analyst.fit()}").json()["family"] == "binomial"
