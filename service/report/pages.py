"""The report and the home page. Templates escape everything that they are given."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from math import exp, inf
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ridgeline.wording import model_kind, plainly
from service.model.model import Model
from service.report import charts
from service.report.canvas import label
from service.report.effects import charts_of
from service.solver.families import GAUSSIAN

_RANKED_EFFECTS, _DRAWN_EFFECTS, _LISTED_TERMS = 20, 20, 1_000

_RATIOS = {"binomial": "Odds ratio", "poisson": "Rate ratio"}
_SCRIPT = (Path(__file__).with_name("templates") / "home.js").read_text()
_SCRIPT_HASH = b64encode(sha256(_SCRIPT.encode()).digest()).decode()
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'; "
    f"form-action 'self'; frame-ancestors 'none'; script-src 'sha256-{_SCRIPT_HASH}'"
)


def report_page(model: Model, reply: dict[str, Any]) -> str:
    ranked = sorted(reply["standardized"]["coefficients"].items(), key=lambda item: -abs(item[1]))
    effects = reply["effects"]
    sizes = [
        (
            " × ".join(label(name, 40 // len(each["columns"])) for name in each["columns"]),
            each["importance"],
        )
        for each in effects[:_RANKED_EFFECTS]
    ]
    dates = {name for name, reading in model.readings.items() if reading.kind == "date"}
    selected = model.selected if model.selected and (model.selected.alphas > 0).sum() > 1 else None
    has_points = len(model.scatter.predicted) > 0 and model.ranking is None
    outcome = label(model.target)
    if model.loss != GAUSSIAN:
        outcome = f"the {'log odds' if model.labels else 'log'} of {outcome}"
    return (
        _templates()
        .get_template("report.html")
        .render(
            model=reply,
            ranked=ranked[:_LISTED_TERMS],
            n_terms=len(ranked),
            n_used=sum(size != 0 for _, size in ranked),
            n_ranked=len(sizes),
            outcome=outcome,
            effects=[
                chart for each in effects[:_DRAWN_EFFECTS] for chart in charts_of(each, dates)
            ],
            held_out=(model.ranking or model.scatter).held_out,
            ratio=None if model.loss == GAUSSIAN else _RATIOS.get(model.family, "Ratio"),
            roc=model.ranking and charts.roc(model.ranking),
            calibration=model.ranking and charts.calibration(model.ranking),
            importances=sizes and charts.importances(sizes, outcome),
            curve=selected and charts.validation_curve(selected),
            path=selected and selected.paths and charts.coefficient_path(selected),
            fit=has_points and charts.predicted_against_actual(model.scatter, model.target),
            residuals=has_points and charts.residuals(model.scatter, model.target),
        )
    )


def home_page(page: dict[str, Any], error: str | None) -> str:
    return _templates().get_template("home.html").render(page=page, error=error, script=_SCRIPT)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("service.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "method": model_kind, "exp": _exp}
    return environment


def _exp(value: float) -> float:
    return exp(value) if value < 700 else inf


def _number(value: float | None, digits: int = 4) -> str:
    return plainly(value, digits).replace("-", "−")
