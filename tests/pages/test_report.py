"""The report: its charts, its words, and the buttons of its findings."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from service.views.names import shortened
from tests.oracles import problem
from tests.server import codes, eventually

LONG = "Passengers who board at the northern platform on weekdays, as the gates count them; " * 2
BROWSER = {"accept": "text/html"}


def text_of(page):
    return html.unescape(" ".join(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page).split()))


def named_awkwardly(_):
    X, noise = problem(400, 3, real=0)
    frame = pd.DataFrame(
        X * [1e-7, 1, 1e-3] + [0, 0, 1e6], columns=["房屋建筑面积", LONG + "am", LONG + "pm"]
    )
    frame["kind"] = np.where(noise > 0, LONG + "A", "北京市朝阳区")
    frame["day"] = pd.date_range("2023-01-01", periods=400)
    weekend = frame.day.dt.day_of_week > 4
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 1] * (noise > 0) + weekend + noise / 9
    return frame.assign(y=1e9 * y).to_csv(index=False), "y"


def ames(request):
    return (request.getfixturevalue("reference") / "accuracy/ames.csv").read_bytes(), "Sale_Price"


def yes_or_no(_):
    X, y = problem(500, 4)
    return pd.DataFrame(X).add_prefix("x").assign(y=y + 3 * np.sin(9 * y) > 0).to_csv(
        index=False
    ), "y"


def wide(_):
    X, y = problem(100, 400)
    return pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(index=False), "y"


@pytest.mark.parametrize(
    "table",
    [
        named_awkwardly,
        *(pytest.param(each, marks=pytest.mark.slow) for each in (ames, yes_or_no, wide)),
    ],
)
def test_labels_are_readable_and_inside_their_charts(analysts, server, request, table):
    file, target = table(request)
    model = server.api.fit(file, target=target, method="auto")
    for width in (1280, 390):
        analyst = analysts(server.url, width)
        for path in ("/ui/models/{}/try", "/models/{}/report"):
            analyst.open(path.format(model["model_id"]))
            analyst.finds_it_tidy()
        names = analyst.page.locator("figure").first.locator("tbody th").all_inner_texts()
        assert len(set(names)) == min(15, len(model["effects"]))


def test_short_names_tell_long_ones_apart():
    random = np.random.default_rng(0)
    names = {LONG[:at] + "#" + LONG[at:] for at in random.integers(len(LONG), size=30)}
    found = shortened([*names, "short"])
    assert len(set(found.values())) == len(names) + 1
    assert np.median(list(map(len, found.values()))) < 50


def test_a_saved_report_needs_nothing_else(analyst, api):
    model = api.fit(X=problem(60, 2)[0], y=problem(60, 2)[1])
    analyst.open(f"/models/{model['model_id']}/report")
    analyst.sees("Nothing was held out")
    with analyst.page.expect_download() as download:
        analyst.press("Download this report")
    analyst.page.context.set_offline(True)
    analyst.page.set_content(download.value.path().read_text())
    analyst.sees("The shape of each effect")
    expect(analyst.page.locator("a, form, script, [src]")).to_have_count(0)


def test_users_text_stays_text(analyst):
    names = [
        "<img src=x onerror=alert(1)>",
        "$x^$ \\bad",
        '"><hr> `a`. b',
        "{{7*7}}</svg></textarea><hr>",
    ]
    X, noise = problem(60, 3, real=0)
    file = pd.DataFrame(np.column_stack([X, X.sum(axis=1) + noise]), columns=names).to_csv(
        index=False
    )
    analyst.start(file, "<hr>.csv")
    expect(analyst.page.locator("img, hr")).to_have_count(0)
    own = f"/ui/models/{analyst.fit()}"
    assert set(analyst.page.locator("figcaption").all_inner_texts()) >= set(names[:3])
    for path in (own[3:] + "/report", "/", *(f"{own}/{tab}" for tab in ("try", "score", "code"))):
        analyst.open(path)
        expect(analyst.page.locator("img, hr")).to_have_count(0)
        analyst.sees(names[3])


def test_a_column_has_one_curve_and_a_reference_is_named(api):
    X, y = problem(90, 1)
    data = {"dose": X[:, 0].tolist(), "type": ["flat", "house", "shed"] * 30, "y": y.tolist()}
    model = api.fit(data=data, target="y", feature_maps={"dose": {"kind": "spline"}})
    page = api.get(f"/models/{model['model_id']}/report").text
    assert re.findall("<figcaption>(.*?)<", page)[:-2] == ["dose", "type"]
    assert "spline" not in text_of(page).partition("The formula")[0]
    assert "type=shed against flat" in text_of(page)


def troubled(code):
    """A table and options that give this finding."""
    X, noise = problem(200, 3, real=0)
    frame, options = pd.DataFrame(X, columns=list("abc")).assign(y=X[:, 0] + noise / 2), {}
    match code:
        case "target_leak":
            frame["c"], options = 2 * frame.y, {"signs": {"c": "+"}, "method": "ridge"}
        case "overfitting":
            X, noise = problem(80, 60, real=0)
            frame = pd.DataFrame(X).add_prefix("x").assign(y=1e4 * (X[:, 0] + noise))
        case "underfitting":
            frame["y"], options = np.sin(3 * X[:, 0]) + noise / 9, {"degree": 2, "method": "ridge"}
        case "wrong_family":
            frame["y"] = np.exp(frame.y)
        case "separation":
            frame["y"] = frame.a > 0
            frame.loc[frame.a.abs() < 1, ["a", "y"]] = [0.0, True]
            frame.loc[frame.index[frame.a == 0][::2], "y"] = False
        case "influential_rows":
            frame.loc[[5, 70], "y"] = 80
        case "suspect_value":
            frame.loc[::20, "b"] = -999
        case "collinear_columns":
            frame["c"] = frame.a + frame.b
        case "constant_column":
            frame["c"] = 1
        case "empty_model":
            options = {"method": "lasso", "alpha": 99}
        case "row_counter":
            frame["id"] = range(200)
        case "fails_on_holdout":
            frame["t"] = np.arange(200.0) / 3
            frame["y"] = 20 * frame.a + frame.t
            options = {"time_column": "t", "test_fraction": 0.4}
    return frame.to_csv(index=False), options


@pytest.mark.parametrize(
    "code",
    [
        "target_leak", "overfitting", "underfitting", "wrong_family", "separation",
        "influential_rows", "suspect_value", "collinear_columns", "constant_column", "empty_model",
        "row_counter", "fails_on_holdout",
    ],
)  # fmt: skip
def test_a_findings_button_ends_it(api, code):
    file, options = troubled(code)
    text = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in options.items()}
    model = api.fit(file, target="y", **text)
    report = f"/models/{model['model_id']}/report"
    findings = text_of(api.get(report, headers=BROWSER).text).partition("What matters most")[0]
    assert "Upload the same file" in findings
    assert not re.search(r"`|\de\+\d|\balpha\b", findings)
    api.post("/ui/uploads", files={"file": ("t.csv", file)})
    action = f"/ui/models/{model['model_id']}/refit?finding={codes(model).index(code)}"
    assert action in api.get(report, headers=BROWSER).text
    waiting = api.post(action, data={"token": "1"}).headers["location"]
    done = eventually(lambda: api.get(waiting).headers.get("location"))
    assert done.endswith("/report"), text_of(api.get(done).text)
    assert code not in codes(api.get(done.removesuffix("/report")).json())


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
