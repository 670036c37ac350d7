"""The Open Inference Protocol, version 2."""

from typing import Any

from pydantic import ConfigDict, Field, NonNegativeInt

from ridgeline.schemas.base import ColumnName, Input, Reply


class _Lenient(Input):
    """Clients add fields of their own."""

    model_config = ConfigDict(extra="ignore")

    parameters: dict[str, Any] | None = None
    """On the request, the options of /predict: `strict`, `interval`, `decimal`, `date_order`."""


class V2Input(_Lenient):
    """All the features as one rows × columns tensor, or one feature as a tensor of rows."""

    name: ColumnName
    """The column's name; free for a tensor of all the features."""
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=2)
    """[rows, columns], [rows] or [rows, 1]."""
    datatype: str
    """A numeric type such as FP64, or BOOL, or BYTES for text."""
    data: list[Any] | None = None
    """The values by row, flat or nested. Left out when they follow as binary data."""


class V2Wanted(_Lenient):
    """An output to return."""

    name: str
    """`prediction`; or `flags`; or with `interval`, `lower` or `upper`."""


class V2Request(_Lenient):
    """Rows to predict."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "inputs": [
                        {"name": name, "shape": [1], "datatype": "FP64", "data": [value]}
                        for name, value in (("area", 100), ("age", 10))
                    ]
                }
            ]
        }
    )

    id: str | None = Field(None, max_length=200)
    """Returned in the reply."""
    inputs: list[V2Input] = Field(min_length=1)
    """The features."""
    outputs: list[V2Wanted] | None = None
    """By default `prediction`, with its interval if one was asked for."""


class V2Tensor(Reply):
    """A tensor's description."""

    name: str
    """Its name."""
    datatype: str
    """Its type."""
    shape: list[int]
    """Its shape, with -1 for any number of rows."""


class V2Output(V2Tensor):
    """A tensor with one value for each row."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    data: list[float | str | None] | None = None
    """The values, unless they were asked for as binary data."""
    parameters: dict[str, int] | None = None
    """Then their `binary_data_size`."""


class V2Response(Reply):
    """The predictions."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=False)

    model_name: str
    """The model's name, or its id if it has none."""
    model_version: str | None = None
    """The version that predicted."""
    id: str | None = None
    """The request's id."""
    parameters: dict[str, int | str]
    """`model_id`, and the total for each flag that occurs."""
    outputs: list[V2Output]
    """The tensors."""


class V2Model(Reply):
    """What a model takes and gives."""

    name: str
    """The model's name, or its id if it has none."""
    versions: list[str]
    """The stored versions, up to the newest 1,000."""
    platform: str
    """Always `ridgeline`."""
    inputs: list[V2Tensor]
    """One for each feature, in order."""
    outputs: list[V2Tensor]
    """What can be asked for."""


class V2Server(Reply):
    """The server."""

    name: str
    """Always `ridgeline`."""
    version: str
    """Its version."""
    extensions: list[str]
    """The protocol extensions that it supports."""


class V2Error(Reply):
    """An error, in the protocol's shape."""

    error: str
    """What is wrong, and how to fix it."""


class V2Ready(Reply):
    """A model can be asked for predictions."""

    name: str
    """The model's name."""
    ready: bool
    """Always true; a model that does not exist is a 404."""
