"""Figures and names as people read them, the same in messages, pages and summaries."""

from math import isfinite, sqrt
from typing import Protocol

# What a drifted column has.
CHANGES = {
    "values": "other values",
    "levels": "another mix of levels",
    "gaps": "another share of gaps",
    "unseen_levels": "many new levels",
}
# What a flagged cell is.
FLAGS = {
    "imputed": "empty",
    "unseen_level": "a value that the model has never seen",
    "out_of_range": "far outside the range that the model knows",
    "broken_relation": "at odds with other columns, from which it always followed in training",
}
_METHODS = {
    "ols": "Least squares",
    "ridge": "Ridge",
    "lasso": "Lasso",
    "elastic_net": "Elastic net",
    "additive": "Additive",
}
_FAMILIES = {"binomial": "logistic", "poisson": "Poisson", "gamma": "gamma", "tweedie": "Tweedie"}


def plainly(number: float | None, digits: int = 3) -> str:
    """29,627 and not 2.96e+04."""
    if number is None or not isfinite(number):
        return "–"
    short = f"{number:.{digits}g}"
    return f"{number:,.0f}" if 1e3 <= abs(float(short)) < 1e12 else short


def model_kind(method: str, family: str = "gaussian", transform: str | None = None) -> str:
    if family == "gaussian":
        return _METHODS[method] + " on the log scale" * bool(transform)
    kind = _FAMILIES[family]
    return kind.capitalize() if method == "ols" else f"{_METHODS[method]} {kind}"


def headline_error(family: str, deviance: float) -> tuple[str, float]:
    """The measure that a family's error is quoted in, and its value at this mean deviance."""
    if family == "gaussian":
        return "typical error", sqrt(max(deviance, 0))
    return ("log loss", deviance / 2) if family == "binomial" else ("mean deviance", deviance)


class _Labelled(Protocol):
    @property
    def model_id(self) -> str: ...
    @property
    def name(self) -> str | None: ...
    @property
    def version(self) -> int | None: ...


def reference_of(label: _Labelled) -> str:
    return f"{label.name}:{label.version}" if label.name else label.model_id


def flagged(code: str, count: int) -> str:
    return f"{count:,} {'cell is' if count == 1 else 'cells are'} {FLAGS[code]}."
