"""Path and query parameters that several routes share."""

from typing import Annotated, Literal

from fastapi import Path, Query

from ridgeline.schemas.base import NAME_PATTERN

ModelReference = Annotated[
    str,
    Path(
        description="An id, or `name` for its newest version, `name:3` or `name@alias`.",
        examples=["homes"],
    ),
]
ModelName = Annotated[str, Path(description="The model's name, or its id.", examples=["homes"])]
VersionOrAlias = Annotated[str, Path(description="A version number, or an alias.", examples=["1"])]
OwnName = Annotated[
    str, Path(description="The model's name.", pattern=NAME_PATTERN, examples=["homes"])
]
AliasName = Annotated[
    str, Path(description="The alias.", pattern=NAME_PATTERN, examples=["production"])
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
