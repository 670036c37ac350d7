"""The Open Inference Protocol, as an adapter on prediction."""

from typing import NamedTuple

import numpy as np

from ridgeline.schemas.options import PredictOptions
from service.errors import InvalidError, shown
from service.formats import scores
from service.formats.json import body as json_body
from service.formats.tensors import Tensor, packed, table_of_tensors
from service.operations import predict
from service.operations.registry import LoadedModel
from service.operations.services import Services
from service.runtime.work import claim_memory
from service.schemas import v2
from service.schemas.validation import validate
from service.storage import models

_BYTES_A_VALUE = 100
_PARAMETERS = ("strict", "interval", "decimal", "date_order")


class Inferred(NamedTuple):
    body: bytes
    # The tensors that follow the JSON, if any were asked for as binary data.
    binary: bytes
    n_rows: int
    flag_counts: dict[str, int]


def metadata(services: Services, loaded: LoadedModel) -> v2.V2Model:
    label, columns = loaded.label, loaded.predictor.model.columns
    with services.database.reading() as connection:
        versions = models.entries(connection, label.name, 1000) if label.name else []
    datatypes = {"number": "FP64", "boolean": "BOOL"}
    return v2.V2Model(
        name=label.name or label.model_id,
        versions=[str(entry.label.version) for entry in reversed(versions)],
        platform="ridgeline",
        inputs=[
            v2.V2Tensor(
                name=name, datatype=datatypes.get(columns.reading(name).kind, "BYTES"), shape=[-1]
            )
            for name in columns.names
        ],
        outputs=[v2.V2Tensor(name="prediction", datatype="FP64", shape=[-1])],
    )


def infer(
    services: Services, loaded: LoadedModel, body: bytes, json_length: int | None
) -> Inferred:
    """With the binary data extension, the first `json_length` bytes are JSON and tensors follow."""
    fields = json_body.split_fields(body[:json_length])
    request = validate(v2.V2Request, json_body.decode_fields(fields))
    given = {
        name: value for name, value in (request.parameters or {}).items() if name in _PARAMETERS
    }
    label, model = loaded.label, loaded.predictor.model
    options = validate(PredictOptions, {"model_id": label.model_id, **given})
    claim_memory(2 * len(body))
    tensors = _tensors(request, b"" if json_length is None else body[json_length:])
    table = table_of_tensors(
        tensors, model.feature_names, predict.hints_for(services, loaded, options)
    )
    found = loaded.predictor.predict(table, predict.spec_of(options))
    columns, counts = (
        scores.score_columns(found, model.feature_names, model.explained_baseline),
        found.flags.counts,
    )
    is_binary = (request.parameters or {}).get("binary_data_output") is True
    wanted = [
        (each.name, (each.parameters or {}).get("binary_data", is_binary))
        for each in request.outputs or ()
    ]
    wanted = wanted or [(name, is_binary) for name in columns]
    claim_memory(_BYTES_A_VALUE * table.n_rows * len(wanted))
    if "flags" in dict(wanted):
        columns["flags"] = np.array(scores.FLAG_TEXTS, dtype=object)[found.flags.by_row]
    outputs, binary = [], []
    for name, as_bytes in wanted:
        if name not in columns:
            raise InvalidError(
                "invalid_tensor", f"There is no output {shown(name)}. Ask for 'prediction'."
            )
        output = v2.V2Output(
            name=name, datatype="BYTES" if name == "flags" else "FP64", shape=[table.n_rows]
        )
        if as_bytes is True:
            binary.append(packed(columns[name]))
            output.parameters = {"binary_data_size": len(binary[-1])}
        else:
            output.data = columns[name].tolist()
        outputs.append(output)
    reply = v2.V2Response(
        model_name=label.name or label.model_id,
        model_version=None if label.version is None else str(label.version),
        id=request.id,
        parameters={"model_id": label.model_id, **counts},
        outputs=outputs,
    )
    return Inferred(
        reply.model_dump_json(exclude_none=True).encode(), b"".join(binary), table.n_rows, counts
    )


def reference(name: str, version: str | None) -> str:
    """A version may also be an alias."""
    if version is None:
        return name
    return f"{name}:{version}" if version.isdigit() else f"{name}@{version}"


def _tensors(request: v2.V2Request, binary: bytes) -> list[Tensor]:
    tensors, at = [], 0
    for given in request.inputs:
        tensor = Tensor(given.name, given.shape, given.datatype, given.data or [])
        size = (given.parameters or {}).get("binary_data_size")
        if size is not None:
            if not isinstance(size, int) or not 0 <= size <= len(binary) - at:
                raise tensor.refusal("has a `binary_data_size` that the body does not hold")
            tensor.data, at = binary[at : at + size], at + size
        tensors.append(tensor)
    return tensors
