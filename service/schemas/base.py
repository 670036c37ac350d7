"""What all request and reply models share."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from service.errors import InvalidError, shown, suggestion
from service.limits import MAX_COLUMNS, MAX_NAME_LENGTH

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"

ColumnName = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
ColumnNames = Annotated[list[ColumnName], Field(max_length=MAX_COLUMNS)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Method = Literal["ols", "ridge", "lasso", "elastic_net", "additive"]
# Left out of a reply where it does not apply.
IfAny = Annotated[float | None, Field(exclude_if=lambda value: value is None)]
Family = Literal["gaussian", "binomial", "poisson", "gamma", "tweedie"]
Covariance = Literal["classical", "robust", "cluster", "hac"]


class Input(BaseModel):
    """Strict: `true` is not 1, NaN is not a number, and a misspelt option is not ignored."""

    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Reply(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
        defer_build=True,
    )


class Problem(Reply):
    """An error, in the form of RFC 9457."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    type: str = "about:blank"
    """Always `about:blank`; `code` tells problems apart."""
    title: str
    """The HTTP status in words."""
    status: int
    """The HTTP status."""
    code: str
    """A stable name for the cause."""
    detail: str
    """What is wrong, and how to fix it."""
    row: int | None = None
    """The row of the table, counted from 0."""
    line: int | None = None
    """The line of the file, counted from 1."""
    column: str | None = None
    """The column's name."""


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
