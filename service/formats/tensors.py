"""Open Inference Protocol tensors as a Table."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from service.errors import InvalidError, shown
from service.formats.hints import Hints
from service.formats.lists import table_of_lists
from service.limits import check_shape
from service.runtime.work import claim_memory
from service.table import Table, check_names

_DTYPES = {"BOOL": "?", "FP16": "<f2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{prefix}INT{8 * size}": f"<{letter}{size}"
    for prefix, letter in (("", "i"), ("U", "u"))
    for size in (1, 2, 4, 8)
}


@dataclass
class Tensor:
    name: str
    shape: list[int]
    datatype: str
    # JSON values, or the bytes of the binary data extension.
    data: list[Any] | bytes

    def values(self) -> list[Any]:
        """Flat, in row order."""
        if self.datatype != "BYTES" and self.datatype not in _DTYPES:
            raise self.refusal("has a datatype that the protocol does not define")
        # As a Python object, in a column, and among the arrays of its row.
        size = (
            np.dtype(_DTYPES.get(self.datatype, "i4")).itemsize
            if isinstance(self.data, bytes)
            else 1
        )
        claim_memory(120 * len(self.data) // size)
        if isinstance(self.data, bytes):
            values = self._unpacked(self.data)
        else:
            nested = self.data and all(
                isinstance(row, list) and len(row) == self.shape[-1] for row in self.data
            )
            values = list(chain.from_iterable(self.data)) if nested else self.data
        allowed = (
            {str}
            if self.datatype == "BYTES"
            else {bool}
            if self.datatype == "BOOL"
            else {int, float}
        )
        if not set(map(type, values)) <= allowed | {type(None)}:
            raise self.refusal("has a value that is not of its datatype, or rows of unequal length")
        if len(values) != prod(self.shape):
            raise self.refusal(f"has {len(values):,} values, which does not fit its shape")
        return values

    def _unpacked(self, data: bytes) -> list[Any]:
        try:
            if self.datatype != "BYTES":
                return list(np.frombuffer(data, _DTYPES[self.datatype]).tolist())
            texts, at = [], 0
            while at < len(data):
                (size,) = struct.unpack_from("<I", data, at)
                texts.append(struct.unpack_from(f"{size}s", data, at + 4)[0].decode())
                at += 4 + size
        except (ValueError, struct.error):
            raise self.refusal("has binary data that is not of its datatype") from None
        return texts

    def refusal(self, fault: str) -> InvalidError:
        return InvalidError(
            "invalid_tensor", f"The input {shown(self.name)} {fault}.", column=self.name
        )


def table_of_tensors(tensors: Sequence[Tensor], features: Sequence[str], hints: Hints) -> Table:
    first = tensors[0]
    check_shape(first.shape[0], len(features))
    if len(tensors) == 1 and (first.name not in features or first.shape[1:] not in ([], [1])):
        values, width = first.values(), len(features)
        if first.shape[-1] != width and not (width == 1 and len(first.shape) == 1):
            raise first.refusal(
                f"needs the shape [rows, {width}], with the model's features in order"
            )
        if first.datatype.startswith("FP"):
            with suppress(OverflowError):
                return Table.of_matrix(features, np.array(values, float).reshape(-1, width))
        return table_of_lists(
            {name: values[at::width] for at, name in enumerate(features)},
            len(values) // width,
            hints,
        )
    check_names([tensor.name for tensor in tensors])
    for tensor in tensors:
        if tensor.shape[1:] not in ([], [1]):
            raise tensor.refusal("is one column among several, so it needs the shape [rows]")
    return table_of_lists(
        {tensor.name: tensor.values() for tensor in tensors}, first.shape[0], hints
    )


def packed(values: np.ndarray) -> bytes:
    """Numbers as FP64, or text as BYTES, in the binary data extension's form."""
    if values.dtype != object:
        return values.astype("<f8").tobytes()
    return b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, values))
