"""Everything that the pages offer, from a file to a deleted model."""

import json
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from playwright.sync_api import expect

from tests.pages.analyst import HOMES

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("width", "key", "by_keyboard"),
    [
        (390, "secret", False),
        pytest.param(1280, None, False, marks=slow),
        pytest.param(1280, "secret", True, marks=slow),
        pytest.param(390, None, True, marks=slow),
    ],
)
def test_from_a_file_to_production_and_back(servers, analysts, width, key, by_keyboard):
    server = servers(api_keys=key).start()
    api, analyst = server.api, analysts(server.url, width, by_keyboard)
    page, homes = analyst.page, pd.read_csv(HOMES)
    api.headers["authorization"] = f"Bearer {key}"
    analyst.open()
    if key:
        analyst.type("Key", key)
        analyst.press("Sign in")
    analyst.sees("keeps the file for 24 hours")

    analyst.upload(homes.assign(tax=homes.price / 50).to_csv(index=False), "Homes 2026.csv")
    analyst.sees("160 rows, 9 columns")
    analyst.choose("Column to predict", "price")
    analyst.choose("floor", "Read as a category")
    analyst.choose("rooms", "Leave out")
    analyst.finds_it_tidy()
    analyst.fit()
    analyst.sees("A column gives the answer away")
    model = api.get(f"/models/{analyst.fit('Leave it out and refit')}").json()
    assert (model["name"], model["version"]) == ("homes-2026", 2)
    assert model["feature_names"] == ["area", "age", "floor", "city", "garden", "sold"]
    assert model["columns"]["floor"]["type"] == "category"
    analyst.sees(f"typically off by {model['cv']['mse'] ** 0.5:.3g}")
    analyst.finds_it_tidy()

    analyst.press("Try a row")
    row = {"area": "85", "age": "12", "sold": "2025-06-01"}
    levels = {"floor": "2", "city": "Tromso", "garden": "yes"}
    for name, text in row.items():
        analyst.type(name, text)
    for name, text in levels.items():
        analyst.choose(name, text)
    analyst.press("Predict")
    found = api.predict(model, data=[row | levels], interval=0.9)
    analyst.sees(f"between {found['lower'][0]:.4g} and {found['upper'][0]:.4g}")
    analyst.sees("city = Tromso")
    analyst.finds_it_tidy()

    analyst.press("Score a file")
    analyst.sees("The file needs")
    own = homes.assign(key=[f"{at:04}" for at in range(160)], prediction="=old")
    analyst.upload(own.to_csv(index=False))
    analyst.sees("Scored 160 rows")
    analyst.finds_it_tidy()
    with page.expect_download() as download:
        analyst.press("Download the scored file")
    scored = pd.read_csv(download.value.path(), dtype={"key": str})
    pd.testing.assert_frame_equal(scored[[*homes, "key"]], own[[*homes, "key"]])
    assert set(scored["prediction (1)"]) == {"'=old"}
    assert_allclose(scored.prediction, api.predict(model, HOMES.read_bytes())["predictions"])

    analyst.press("Versions")
    analyst.press("Compare with version 1")
    analyst.sees("Columns only in this one")
    analyst.finds_it_tidy()
    analyst.press("Test both on the same new rows")
    analyst.sees("Choose rows that the model has not seen")
    analyst.upload(homes.assign(area=homes.area * 10.76, tax=homes.price / 50).to_csv(index=False))
    for words in ("The model has got worse", "“area” has other values", "Version 1 is better"):
        analyst.sees(words)
    analyst.finds_it_tidy()

    analyst.press("Use in code")
    analyst.sees("In a database")
    analyst.finds_it_tidy()
    copied = {}
    for name in ("curl command", "Python", "SQL"):
        analyst.press(f"Copy the {name}")
        expect(page.get_by_text("Copied.")).to_have_count(len(copied) + 1)
        copied[name] = page.evaluate("navigator.clipboard.readText()")
    (server.folder / "new.csv").write_bytes(HOMES.read_bytes())
    env = server.env | {"RIDGELINE_KEY": key or "", "NO_PROXY": "*"}
    curl, python = (
        json.loads(subprocess.check_output(command, env=env, cwd=server.folder))
        for command in (
            ["sh", "-c", copied["curl command"]],
            [sys.executable, "-c", copied["Python"] + "print(predictions)"],
        )
    )
    assert (curl["version"], curl["flags"]) == (2, [])
    assert_allclose(python, scored.prediction)
    with duckdb.connect() as database:
        database.register("homes-2026", homes)
        assert_allclose(database.sql(copied["SQL"]).df().prediction, scored.prediction)

    analyst.press("Versions")
    for button, version in (("Promote version 2", 2), ("Roll back to version 1", 1)):
        analyst.press(button)
        analyst.sees(f"get version {version}")
        assert api.get("/models/homes-2026@production").json()["version"] == version
    analyst.press("Delete version 1")
    analyst.sees("which will stop working too")
    analyst.press("Keep it")
    analyst.press("Delete version 2")
    analyst.sees("cannot be undone")
    assert api.get("/models").json()["total"] == 2
    analyst.press("Yes, delete it")
    analyst.sees("(this one)")
    assert [each["version"] for each in api.get("/models").json()["models"]] == [1]

    api.fit(X=[[1], [2], [4]], y=[1, 2, 3], name="other")
    analyst.press("Ridgeline")
    analyst.sees("not measured")
    analyst.type("Search by name, column or file", "PRICE 2026.csv")
    analyst.press("Search")
    expect(page.locator("tbody")).to_have_count(1)
    analyst.sees("production")
    analyst.finds_it_tidy()
    if key:
        analyst.press("Sign out")
        analyst.sees("Whoever runs this service")


def test_it_works_with_no_scripts(analysts, server):
    analyst = analysts(server.url, java_script_enabled=False)
    analyst.open()
    analyst.upload(HOMES)
    analyst.press("Upload")
    analyst.fit()
    analyst.press("Try a row")
    analyst.press("Predict")
    expect(analyst.page.locator("#answer")).to_contain_text("Nine times in ten")
