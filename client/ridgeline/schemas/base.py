"""What all request and reply models share."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from ridgeline.limits import MAX_COLUMNS, MAX_NAME_LENGTH

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"

ColumnName = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
ColumnNames = Annotated[list[ColumnName], Field(max_length=MAX_COLUMNS)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Method = Literal["ols", "ridge", "lasso", "elastic_net", "additive"]
Kind = TypeVar("Kind")
# Left out of a reply where it does not apply.
IfAny = Annotated[Kind | None, Field(default=None, exclude_if=lambda value: value is None)]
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
