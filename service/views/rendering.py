"""The templates, and the filters that they use."""

from functools import cache
from typing import Any
from uuid import uuid4

from jinja2 import Environment, PackageLoader, StrictUndefined

from ridgeline.wording import flagged, headline_error, model_kind, reference_of
from service.views.names import shortened
from service.views.scales import figure

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _error(deviance: float, family: str) -> str:
    measure, value = headline_error(family, deviance)
    return f"{measure} {figure(value)}"


def _duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("second", 1))
    return f"{seconds / size:.0f} {name}s"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("service.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
        "flagged": flagged,
        "kind": model_kind,
        "error": _error,
        "duration": _duration,
        "shortened": shortened,
        "reference": reference_of,
    }
    environment.globals["token"] = lambda: uuid4().hex
    return environment
