"""A caller's table on its way to the service, and its predictions on their way back.

The frame libraries are the caller's own. None is imported until a table of its kind arrives.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

from ridgeline.schemas.resources import Dataset

# A path; a pandas, Polars or Arrow table; a list of records or a dict of columns; or a dataset.
Table = Any

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
_MEDIA_TYPES = {
    ".csv": CSV,
    ".tsv": CSV,
    ".parquet": "application/vnd.apache.parquet",
    ".arrow": ARROW,
}
# httpx copies what is left of a chunk each time that the socket is full, so chunks are kept small.
_CHUNK_BYTES = 1 << 18


@dataclass
class File:
    """`chunks` gives the bytes anew for each attempt. With no media type, the service tells."""

    chunks: Callable[[], Iterable[bytes]]
    size: int
    media_type: str | None
    name: str | None = None


@dataclass
class Carried:
    """A table as a file, or as fields of a JSON body."""

    file: File | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    # The form in which to ask for predictions, and what makes a frame of them.
    accept: str = JSON
    to_frame: Callable[[bytes], Any] | None = None


def carry(table: Table) -> Carried:
    if isinstance(table, str | os.PathLike):
        return Carried(_of_path(expanded(table)))
    if isinstance(table, Dataset):
        return Carried(fields={"dataset_id": table.dataset_id})
    if isinstance(table, Mapping | list):
        return Carried(fields={"data": table})
    libraries = {kind.__module__.partition(".")[0] for kind in type(table).__mro__}
    if "pandas" in libraries and hasattr(table, "columns"):
        return _of_pandas(table)
    if "polars" in libraries and hasattr(table, "lazy"):
        return _of_polars(table.lazy().collect())
    if hasattr(table, "__arrow_c_stream__") and not libraries & {"pandas", "polars"}:
        import pyarrow as pa

        return Carried(_of_arrow(pa.table(table)), accept=ARROW, to_frame=_arrow_reply)
    raise TypeError(
        "A table is a path; a pandas, Polars or Arrow table; a list of records; a dict of columns; "
        f"or a dataset. This is a {type(table).__name__}."
    )


def plain(value: Any) -> Any:
    """As JSON can hold it: arrays as lists, every kind of gap as None, and dates as text."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if type(value).__module__ == "numpy" and value.dtype.kind in "Mm":
        value = value.astype(f"{value.dtype.kind}8[us]")  # NumPy lists nanoseconds as integers.
    if hasattr(value, "tolist") or hasattr(value, "to_list"):
        value = value.tolist() if hasattr(value, "tolist") else value.to_list()
    if isinstance(value, list | tuple | set | range):
        return list(map(plain, value))
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if value != value else str(value)
    return None if str(value) in ("<NA>", "NaT") else str(value)


def expanded(path: str | os.PathLike[str]) -> Path:
    with suppress(RuntimeError):  # No such user.
        return Path(path).expanduser()
    return Path(path)


def _of_path(path: Path) -> File:
    media_type = _MEDIA_TYPES.get(path.suffix.lower())
    if not path.is_file():  # A pipe can be read only once.
        return _of_buffers([path.read_bytes()], None, path.name)

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")

    return File(chunks, path.stat().st_size, media_type, path.name)


def _of_buffers(buffers: list[Any], media_type: str | None, name: str | None = None) -> File:
    views = [memoryview(each).cast("B") for each in buffers if len(each)]

    def chunks() -> Iterator[Any]:
        waiting, size = [], 0
        for view in views:
            for at in range(0, len(view), _CHUNK_BYTES):
                waiting.append(view[at : at + _CHUNK_BYTES])
                if (size := size + len(waiting[-1])) >= _CHUNK_BYTES:
                    # Only small buffers are joined, which copies them.
                    yield b"".join(waiting) if len(waiting) > 1 else waiting[0]
                    waiting, size = [], 0
        yield b"".join(waiting)

    return File(chunks, sum(map(len, views)), media_type, name)


class _Collector:
    """A file to which Arrow hands its own buffers, so that a table is never copied whole."""

    closed = False

    def __init__(self) -> None:
        self.buffers: list[Any] = []
        self.write = self.buffers.append


def _of_arrow(table: Any) -> File:
    import pyarrow as pa

    with pa.ipc.new_stream(sink := _Collector(), table.schema) as writer:
        writer.write_table(table)
    return _of_buffers(sink.buffers, ARROW)


def _arrow_reply(reply: bytes) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(reply).read_all()


def _of_polars(frame: Any) -> Carried:
    import polars as pl

    frame = frame.cast({pl.Int128: pl.String})  # Arrow has no such type.
    if find_spec("pyarrow"):
        shared = frame.to_arrow(compat_level=pl.CompatLevel.newest())
        return Carried(_of_arrow(shared), {}, ARROW, pl.read_ipc_stream)
    frame.write_ipc_stream(sink := BytesIO())
    return Carried(_of_buffers([sink.getbuffer()], ARROW), {}, ARROW, pl.read_ipc_stream)


def _of_pandas(frame: Any) -> Carried:
    """The index is not sent. It comes back on the predictions."""
    import pandas as pd

    names, columns = list(map(str, frame.columns)), [column for _, column in frame.items()]
    if len(set(names)) < len(names):
        raise ValueError("Two columns of the table have the same name. Rename one.")
    if not find_spec("pyarrow"):
        read = partial(pd.read_csv, keep_default_na=False)
        fields = {"data": dict(zip(names, columns, strict=True))}
        return Carried(None, fields, CSV, lambda reply: read(BytesIO(reply)).set_axis(frame.index))
    import pyarrow as pa

    def converted(column: Any) -> Any:
        try:
            # The service reads NaN as a gap, so floats need no search for it.
            return pa.array(column, from_pandas=column.dtype != "float64")
        except (pa.ArrowException, OverflowError):  # Numbers among text, as a spreadsheet has.
            return pa.array([each if each is None else str(each) for each in plain(column)])

    def to_frame(reply: bytes) -> Any:
        # By default, kept whole numbers with a gap would come back as floats.
        exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        table = _arrow_reply(reply)
        has_gaps = any(each.null_count and each.type in exact for each in table.columns)
        return table.to_pandas(types_mapper=exact.get if has_gaps else None).set_axis(frame.index)

    return Carried(
        _of_arrow(pa.table(list(map(converted, columns)), names)),
        accept=ARROW,
        to_frame=to_frame,
    )
