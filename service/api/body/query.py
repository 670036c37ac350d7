"""Options as a query string or a form carries them."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec
from pydantic import TypeAdapter, ValidationError

from ridgeline.schemas.base import Input
from ridgeline.schemas.options import container_of
from service.errors import InvalidError, shown
from service.formats.json import body as json_body
from service.schemas.validation import check_known, validate

Options = TypeVar("Options", bound=Input)


def options_from_text(pairs: Iterable[tuple[str, str]], model: type[Options]) -> Options:
    return validate(model, values_from_text(pairs, model, {}))


def values_from_text(
    pairs: Iterable[tuple[str, str]], model: type[Input], given: dict[str, Any]
) -> dict[str, Any]:
    """`given` with these options added. Lists repeat their key, and objects are JSON text."""
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        texts.setdefault(name, []).append(text)
    check_known(texts, model)
    values = dict(given)
    for name, repeats in texts.items():
        shape, convert = _converter(model, name)
        if name in given or (len(repeats) > 1 and shape is not list):
            raise InvalidError("invalid_option", f"The option {shown(name)} is given twice.")
        values[name] = repeats if shape is list else repeats[0]
        try:
            values[name] = convert.validate_python(values[name])
        except ValidationError:
            # It is JSON; or else it stays text, for validation to refuse in its own words.
            if shape is dict:
                values[name] = json_body.decode_field(name, msgspec.Raw(repeats[0].encode()))
    return values


@cache
def _converter(model: type[Input], name: str) -> tuple[type | None, TypeAdapter[Any]]:
    annotation: Any = model.model_fields[name].annotation
    return container_of(annotation), TypeAdapter(annotation)
