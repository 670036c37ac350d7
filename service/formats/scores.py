"""Predictions as CSV, Arrow or JSON, written a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv

from service.model.flags import FLAG_CODES
from service.model.prediction import Predictions

# Every heading starts with a word of ours, so no caller's text can open a spreadsheet formula.
CONTRIBUTION = "contribution:"

FLAG_TEXTS = [
    " ".join(code for bit, code in enumerate(FLAG_CODES) if mask >> bit & 1)
    for mask in range(1 << len(FLAG_CODES))
]

Batches = Callable[[], Iterable[pa.RecordBatch]]


def score_columns(
    found: Predictions, names: Sequence[str], baseline: float
) -> dict[str, np.ndarray]:
    columns = {"prediction": found.values}
    if found.half_widths is not None:
        columns |= {
            "lower": found.values - found.half_widths,
            "upper": found.values + found.half_widths,
        }
    if found.contributions is not None:
        columns["baseline"] = np.full(len(found.values), baseline)
        columns |= {
            CONTRIBUTION + name: row for name, row in zip(names, found.contributions, strict=True)
        }
    return columns


def score_batch(found: Predictions, names: Sequence[str], baseline: float) -> pa.RecordBatch:
    flags = pa.array(FLAG_TEXTS).take(found.flags.by_row)
    return pa.record_batch(score_columns(found, names, baseline) | {"flags": flags})


def as_csv(batches: Batches) -> Iterator[bytes]:
    for number, batch in enumerate(batches()):
        sink = BytesIO()
        csv.write_csv(batch, sink, csv.WriteOptions(include_header=number == 0))
        yield sink.getvalue()


def as_arrow(batches: Batches) -> Iterator[bytes]:
    for number, batch in enumerate(batches()):
        if number == 0:
            yield batch.schema.serialize().to_pybytes()
        yield batch.serialize().to_pybytes()
    yield b"\xff\xff\xff\xff\0\0\0\0"


def as_json(batches: Batches, rest: dict[str, Any]) -> Iterator[bytes]:
    """The fields of `rest`, then an array for each column of the batches."""

    def array(key: str, column: str) -> Iterator[bytes]:
        yield msgspec.json.encode(key) + b":["
        for number, batch in enumerate(batches()):
            numbers = msgspec.json.encode(batch.column(column).to_numpy().tolist())[1:-1]
            yield b"," + numbers if number else numbers
        yield b"]"

    columns = next(iter(batches())).schema.names
    yield msgspec.json.encode(rest)[:-1]
    for key, column in (("predictions", "prediction"), ("lower", "lower"), ("upper", "upper")):
        if column in columns:
            yield b","
            yield from array(key, column)
    explained = [column for column in columns if column.startswith(CONTRIBUTION)]
    for number, column in enumerate(explained):
        yield b"," if number else b',"contributions":{'
        yield from array(column.removeprefix(CONTRIBUTION), column)
    yield b"}}" if explained else b"}"
