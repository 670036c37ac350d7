"""Path and query parameters that several routes share."""

from typing import Annotated, Literal

from fastapi import Path, Query
from fastapi.openapi.models import Example

from ridgeline.schemas.base import NAME_PATTERN

_REFERENCE = "An id, or `name` for its newest version, `name:3` or `name@alias`."


def _shown(value: str) -> dict[str, Example]:
    """What /docs fills in."""
    return {value: {"value": value}}


ModelReference = Annotated[str, Path(description=_REFERENCE, openapi_examples=_shown("homes"))]
# In /docs, deleting takes what importing stored, and leaves the other examples their model.
DeletedModel = Annotated[str, Path(description=_REFERENCE, openapi_examples=_shown("line:1"))]
NewName = Annotated[
    str | None,
    Query(
        pattern=NAME_PATTERN,
        description="The name to store it under.",
        openapi_examples=_shown("line"),
    ),
]
ModelName = Annotated[
    str, Path(description="The model's name, or its id.", openapi_examples=_shown("homes"))
]
VersionOrAlias = Annotated[
    str, Path(description="A version number, or an alias.", openapi_examples=_shown("1"))
]
OwnName = Annotated[
    str,
    Path(description="The model's name.", pattern=NAME_PATTERN, openapi_examples=_shown("homes")),
]
AliasName = Annotated[
    str, Path(description="The alias.", pattern=NAME_PATTERN, openapi_examples=_shown("production"))
]
JobId = Annotated[str, Path(description="The id from the 202 reply.")]
DatasetId = Annotated[str, Path(description="The id from POST /datasets.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most entries to return.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many entries to skip.")]
NameQuery = Annotated[str | None, Query(pattern=NAME_PATTERN, description="A model name.")]
ExportFormat = Annotated[Literal["json", "sql"], Query(description="The form of the export.")]
SqlDialect = Annotated[
    str, Query(max_length=40, description="For SQL, the database, as SQLGlot names it.")
]
SqlTable = Annotated[
    str | None,
    Query(max_length=1000, description="For SQL, the table to read. By default, the model's name."),
]
Download = Annotated[bool, Query(description="Sends it as a file, with no links or buttons.")]
