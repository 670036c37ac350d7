"""Checking options against their schema, with faults worded as refusals."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ridgeline.schemas.base import Input
from service.errors import InvalidError, shown, suggestion

Validated = TypeVar("Validated", bound=Input)


def validate(model: type[Validated], values: dict[str, Any]) -> Validated:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise explain(first["loc"], first["msg"]) from None


def check_known(names: Iterable[str], model: type[BaseModel]) -> None:
    for name in names:
        if name not in model.__pydantic_fields__:
            hint = suggestion(name, model.model_fields) or " /docs lists the options."
            raise InvalidError("unknown_option", f"There is no option {shown(name)}.{hint}")


def explain(location: tuple[int | str, ...], message: str) -> InvalidError:
    """A fault by its place, and never by its value."""
    message = message.removeprefix("Value error, ")
    # A union's branches appear in the location under their types' names.
    steps = [
        step
        for step in location
        if not str(step).startswith(
            ("constrained-", "literal[", "function-", "list[", "tagged-union[")
        )
        and step != "bool"
    ]
    place = "".join(
        f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in steps
    ).lstrip(".")
    row = (
        location[1] if location[:1] in (("weights",), ("fold_ids",)) and len(location) > 1 else None
    )
    detail = f"`{place}`: {message[:300]}." if place else message
    return InvalidError("invalid_option", detail, row=row if isinstance(row, int) else None)
